//go:build cgo

package main

import (
	"encoding/json"
	"errors"
	"fmt"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/job"
)

var errClosed = errors.New("the loader is closed")

// arguments are those of every method but "open". Each method reads the few that it needs.
type arguments struct {
	Number   int64 // of an iteration
	Received int64 // how many of its steps the trainer has received
	Steps    int64
	Epoch    int
	Path     string
	State    millrace.State
}

// call runs one of a session's methods, and returns its result.
func call(id int64, method string, encoded []byte) (any, error) {
	s := findSession(id)
	switch {
	case method == "exit":
		return nil, exit()
	case s == nil:
		return nil, errClosed
	case method == "open" && exiting.Load():
		return nil, errors.New("the interpreter is exiting, so no source can be opened")
	case method == "open":
		return s.open(encoded)
	case method == "free":
		defer sessions.Delete(id)
		return nil, s.close()
	}
	var args arguments
	if err := json.Unmarshal(encoded, &args); err != nil {
		return nil, job.Usage(err)
	}
	return s.call(method, args)
}

// call runs a method of a session that was opened.
func (s *session) call(method string, args arguments) (any, error) {
	switch method {
	case "begin":
		s.begin(args.Number, args.Epoch)
		return nil, nil
	case "end":
		return nil, s.end(args.Number)
	case "stop":
		s.stop(args.Number)
		return nil, nil
	case "state":
		return toStateDict(s.state(args))
	case "seek":
		return s.seek(args.State, args.Steps)
	case "rewind":
		return toStateDict(args.State.Rewind(args.Epoch))
	case "save":
		return nil, args.State.Save(args.Path)
	case "steps_left":
		return s.loader.Steps(args.Epoch), nil
	case "step_rows":
		return s.stepRows(args.Epoch, args.Steps)
	case "sources":
		return s.loader.Sources(args.Epoch)
	case "plan":
		return s.loader.Plan(), nil
	case "settings":
		return s.loader.State().Settings(), nil
	case "genes":
		return s.genes()
	case "stats":
		return s.stats(), nil
	case "close":
		return nil, s.close()
	}
	return nil, fmt.Errorf("the engine has no method %q", method)
}

func (s *session) stepRows(epoch int, step int64) (any, error) {
	rows, err := s.loader.StepRows(epoch, step)
	if err != nil {
		return nil, job.Usage(err)
	}
	return rows, nil
}
