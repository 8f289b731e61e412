//go:build cgo

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/job"
	"github.com/millrace-io/millrace/internal/machine"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/transform"
)

// A request is the argument of the method "open".
type request struct {
	Spec      json.RawMessage `json:"spec"`
	Functions []function      `json:"functions"`
	// Placed is set if the spec has a rank. Otherwise a launcher's is used, if there is one.
	Placed bool `json:"placed"`
	// Epoch is the first epoch that will be asked for.
	Epoch int `json:"epoch"`
	// Epochs is how many will be asked for, or 0 if that is not known.
	Epochs int `json:"epochs"`
	// Environment holds NAME=VALUE entries, each ended by a zero byte.
	Environment []byte `json:"environment"`
	// Export, if set, is run in place of opening a loader, and gives the result.
	Export *exportRequest `json:"export"`
}

// opened is the result of the method "open".
type opened struct {
	Rank      int `json:"rank"`
	WorldSize int `json:"world_size"`
	Epoch     int `json:"epoch"`
	// Steps is the length of a whole epoch, or -1 if that is not known.
	Steps    int64           `json:"steps"`
	Plan     millrace.Plan   `json:"plan"`
	Fitted   millrace.Fitted `json:"fitted"`
	Warnings []string        `json:"warnings"`
	Packs    []job.Pack      `json:"packs"`
}

func (s *session) open(encoded []byte) (any, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.ctx.Err(); err != nil {
		return nil, err
	}
	var req request
	if err := json.Unmarshal(encoded, &req); err != nil {
		return nil, err
	}
	if err := adoptEnvironment(req.Environment); err != nil {
		return nil, err
	}
	if err := s.openJob(req); err != nil {
		return nil, err
	}
	if req.Export != nil {
		return s.write(*req.Export)
	}
	return s.openLoader(req)
}

// openJob opens the source, and adds Python's functions to the transforms.
func (s *session) openJob(req request) error {
	spec, err := decodeSpec(req.Spec)
	if err != nil {
		return job.Usage(err)
	}
	spec.Table = spec.opener(s.answer)
	for _, part := range spec.Parts {
		part.Table = part.opener(s.answer)
		spec.Blend = append(spec.Blend, part.Input)
	}
	if !req.Placed && hasLauncher() {
		spec.FromLauncher = true
	}
	s.job, err = job.Open(s.ctx, spec.Spec)
	if err != nil {
		return err
	}

	opts := &s.job.Options
	for _, f := range req.Functions {
		f.answer = s.answer
		f.ByRow = f.ByRow || opts.GlobalBatchSize > 0
		opts.Transforms = slices.Insert(opts.Transforms, f.Position, transform.Transform(f))
	}
	opts.Workers = cmp.Or(opts.Workers, machine.ShareOf(cores))
	return nil
}

// hasLauncher reports whether a launcher has set a rank, even a wrong one: opening the job reports that.
func hasLauncher() bool {
	_, _, err := millrace.FromLauncher()
	return !errors.Is(err, millrace.ErrNoLauncher)
}

func (s *session) openLoader(req request) (*opened, error) {
	opts := s.job.Options
	firstEpoch := req.Epoch
	if opts.Resume != nil {
		firstEpoch = max(firstEpoch, opts.Resume.Epoch())
	}
	if req.Epochs > 0 {
		opts.Epochs = firstEpoch + req.Epochs
	}
	if opts.ReadBatchSize == 0 && len(opts.Transforms) == 0 {
		opts.ReadBatchSize = blockRows(s.job.Source, opts)
	}
	loader, err := s.job.NewLoader(s.ctx, opts)
	if err != nil {
		return nil, err
	}
	s.loader = loader

	const wholeEpoch = math.MaxInt // no state is inside this epoch
	plan := loader.Plan()
	return &opened{
		Rank:      opts.Rank,
		WorldSize: max(opts.WorldSize, 1),
		Epoch:     loader.State().Epoch(),
		Steps:     loader.Steps(wholeEpoch),
		Plan:      plan,
		Fitted:    loader.Fitted(),
		Warnings:  job.Warnings(loader, option.Keywords),
		Packs:     s.job.Packs,
	}, nil
}

// adoptEnvironment brings Go's copy of the environment, which dates from the start, up to date with Python's.
func adoptEnvironment(entries []byte) error {
	inGo := variables(os.Environ())
	inPython := variables(strings.Split(string(entries), "\x00"))
	var problems []error
	for name := range inGo {
		if _, kept := inPython[name]; !kept {
			problems = append(problems, os.Unsetenv(name))
		}
	}
	for name, value := range inPython {
		if old, isSet := inGo[name]; !isSet || old != value {
			problems = append(problems, os.Setenv(name, value))
		}
	}
	return errors.Join(problems...)
}

// variables returns the values of NAME=VALUE entries by name.
func variables(entries []string) map[string]string {
	values := map[string]string{}
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if name != "" {
			values[name] = value
		}
	}
	return values
}
