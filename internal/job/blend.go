package job

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/millrace-io/millrace"
	"github.com/millrace-io/millrace/internal/option"
	"github.com/millrace-io/millrace/internal/parallel"
	"github.com/millrace-io/millrace/source"
	"github.com/millrace-io/millrace/source/blend"
	"github.com/millrace-io/millrace/source/soma"
)

// inputs returns the options of each source that is opened by itself. Without weights, all locations are one source.
func (s Spec) inputs() ([]Input, error) {
	switch {
	case len(s.Weights) == 0 && len(s.PerSource) > 0:
		return []Input{s.Input}, option.Errorf("%s is for a blend; give %s too", option.Name("per_source"), option.Name("weights"))
	case s.Blend != nil:
		return s.Blend, checkSavedFiles(s.Blend)
	case len(s.Weights) == 0 || len(s.Sources) == 0:
		return []Input{s.Input}, nil
	}
	inputs := make([]Input, len(s.Sources))
	for i := range inputs {
		inputs[i] = s.Input
		inputs[i].Sources = s.Sources[i : i+1]
	}
	var problems []error
	for _, text := range s.PerSource {
		problems = append(problems, about("per_source", setOwnOption(inputs, text)))
	}
	return inputs, errors.Join(append(problems, checkSavedFiles(inputs))...)
}

// ownOptions are those that each source of a blend may have a value of its own for.
var ownOptions = []string{
	"columns", "filter", "split", "subset", "split_key", "split_seed", "selection", "snapshot", "branch",
	"measurement", "layer", "var_filter", "timestamp", "s3_endpoint", "s3_region",
	"pack_mode", "pack_eos", "pack_overflow", "pack_index",
}

// setOwnOption applies text such as "1:filter=stars > 10". An empty value takes back the one that all sources share.
func setOwnOption(inputs []Input, text string) error {
	number, setting, _ := strings.Cut(text, ":")
	flag, value, hasValue := strings.Cut(setting, "=")
	i, err := strconv.Atoi(strings.TrimSpace(number))
	if err != nil || i < 0 || i >= len(inputs) || !hasValue {
		return fmt.Errorf("%q is not as '1:filter=stars > 10', with a source's number from 0 to %d", text, len(inputs)-1)
	}
	name := strings.ReplaceAll(strings.TrimLeft(flag, " -"), "-", "_")
	if !slices.Contains(ownOptions, name) {
		return fmt.Errorf("a source cannot have its own %q; choose among %s", flag, strings.ReplaceAll(strings.Join(ownOptions, ", "), "_", "-"))
	}
	for field, target := range reflect.ValueOf(&inputs[i]).Elem().Fields() {
		if strings.HasPrefix(field.Tag.Get("json"), name+",") {
			return setFromText(target, value)
		}
	}
	return nil
}

func setFromText(target reflect.Value, text string) error {
	switch {
	case text == "":
		target.SetZero()
	case target.Kind() == reflect.String:
		target.SetString(text)
	case target.Kind() == reflect.Slice:
		target.Set(reflect.ValueOf(option.SplitList(text, ',')))
	default:
		target.SetZero() // or a pointer would be shared with the other sources
		if json.Unmarshal([]byte(text), target.Addr().Interface()) != nil {
			return fmt.Errorf("%q is no whole number", text)
		}
	}
	return nil
}

// checkSavedFiles refuses one file for the selected rows or the pack index of two sources.
func checkSavedFiles(inputs []Input) error {
	seen := map[string]bool{}
	for _, in := range inputs {
		for _, file := range []struct{ option, path string }{{"selection", in.Selection}, {"pack_index", in.PackIndex}} {
			if file.path != "" && seen[file.path] {
				return option.Errorf("%s is %q for several sources; give each a file of its own", option.Name(file.option), file.path)
			}
			seen[file.path] = true
		}
	}
	return nil
}

// maxOpening is how many sources are opened at once. Each opens many files at once itself.
const maxOpening = 8

// openBlend opens each input by itself, and blends them.
func (j *Job) openBlend(ctx context.Context, spec Spec, inputs []Input) error {
	parts := make([]blend.Part, len(inputs))
	opened := make([]*Job, len(inputs))
	names := uniqueNames(inputs)
	err := parallel.For(ctx, maxOpening, len(inputs), func(ctx context.Context, i int) error {
		var resume *millrace.State
		if j.Options.Resume != nil {
			resume = j.Options.Resume.Source(names[i])
		}
		one := &Job{cache: j.cache}
		if err := one.openInput(ctx, spec, inputs[i], resume); err != nil {
			return naming(names[i], err)
		}
		opened[i] = one
		parts[i] = blend.Part{Name: names[i], Source: one.Source}
		return nil
	})
	if err == nil {
		err = checkGenes(opened, names)
	}
	if err == nil {
		j.Source, err = blend.New(ctx, parts...)
	}
	if err != nil {
		for _, one := range opened {
			if one != nil {
				err = errors.Join(err, one.Close())
			}
		}
		return err
	}

	formats := map[string]bool{}
	for i, one := range opened {
		formats[one.Format] = true
		for _, p := range one.Packs {
			j.Packs = append(j.Packs, Pack{names[i], p.Counts})
		}
	}
	j.Format = "a blend of " + strings.Join(slices.Sorted(maps.Keys(formats)), " and ")
	j.Name = nameOf(names, "")
	j.Table = opened[0].Table
	return nil
}

// naming adds a source's name to an error that lacks it.
func naming(name string, err error) error {
	if strings.Contains(err.Error(), strings.TrimSuffix(name, "/")) {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// uniqueNames names the sources by their locations, and numbers those that have none or the same.
func uniqueNames(inputs []Input) []string {
	names := make([]string, len(inputs))
	seen := map[string]bool{}
	for i, in := range inputs {
		name := nameOf(in.Sources, "table")
		names[i] = name
		if seen[name] || in.Table != nil {
			names[i] = fmt.Sprintf("%s #%d", name, i)
		}
		seen[name] = true
	}
	return names
}

// checkGenes refuses experiments whose matrices have other genes in their columns.
func checkGenes(opened []*Job, names []string) error {
	first := -1
	for i, one := range opened {
		if _, isExperiment := one.Table.(*soma.Source); !isExperiment {
			continue
		}
		if first < 0 {
			first = i
		}
		if !sameGenes(opened[first].Table, one.Table) {
			return option.Errorf("%s has other genes than %s, or has them in another order; choose the same ones with %s",
				names[i], names[first], option.Name("var_filter"))
		}
	}
	return nil
}

// sameGenes compares the genes' ids, or all of var if it has no usual column for those.
func sameGenes(a, b source.Source) bool {
	ofA, ofB := a.(*soma.Source).Genes(), b.(*soma.Source).Genes()
	defer ofA.Release()
	defer ofB.Release()
	for _, id := range []string{"feature_id", "var_id"} {
		if inA, inB := ofA.Schema().FieldIndices(id), ofB.Schema().FieldIndices(id); len(inA) == 1 && len(inB) == 1 {
			return array.Equal(ofA.Column(inA[0]), ofB.Column(inB[0]))
		}
	}
	return array.RecordEqual(ofA, ofB)
}
