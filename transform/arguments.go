package transform

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A builtin is a transform that [Parse] knows. Its usage declares its parameters: "column..." takes one or more
// arguments, "key=" is optional, and any other is required. Each may be given by its key, or in order.
type builtin struct {
	usage, summary string
	build          func(*arguments) Transform
}

func (b builtin) name() string { return b.usage[:strings.IndexByte(b.usage, '(')] }

func (b builtin) parameters() (keys []string, required int, variadic bool) {
	for _, parameter := range strings.Split(b.usage[len(b.name())+1:len(b.usage)-1], ", ") {
		key, _, optional := strings.Cut(parameter, "=")
		key, many := strings.CutSuffix(key, "...")
		keys, variadic = append(keys, key), variadic || many
		if !optional {
			required++
		}
	}
	return keys, required, variadic
}

func (b builtin) from(given []argSyntax) (Transform, error) {
	keys, required, variadic := b.parameters()
	args := arguments{values: map[string][]string{}}
	var unkeyed [][]string
	for _, arg := range given {
		if arg.Second == nil {
			unkeyed = append(unkeyed, arg.First.texts())
			continue
		}
		key := strings.ToLower(strings.Join(arg.First.texts(), ","))
		if !slices.Contains(keys, key) {
			return nil, fmt.Errorf("unknown argument %.60q", key)
		}
		if args.has(key) {
			return nil, fmt.Errorf("%s is given twice", key)
		}
		args.values[key] = arg.Second.texts()
	}
	open := keys
	if variadic {
		open = keys[:required]
	}
	open = slices.DeleteFunc(slices.Clone(open), args.has)
	if surplus := len(unkeyed) - len(open); surplus > 0 {
		if !variadic || args.has(keys[0]) {
			return nil, errors.New("too many arguments")
		}
		unkeyed = append([][]string{slices.Concat(unkeyed[:surplus+1]...)}, unkeyed[surplus+1:]...)
	}
	for i, texts := range unkeyed {
		args.values[open[i]] = texts
	}
	for _, key := range keys[:required] {
		if !args.has(key) {
			return nil, fmt.Errorf("%s is missing", key)
		}
	}
	transform := b.build(&args)
	return transform, args.err
}

func (v valueSyntax) texts() []string {
	if !v.List {
		return []string{unquote(v.Text)}
	}
	texts := make([]string, len(v.Items))
	for i, item := range v.Items {
		texts[i] = unquote(item)
	}
	return texts
}

// arguments are those of one call. One that was not given reads as the zero value; err keeps the first that was bad.
type arguments struct {
	values map[string][]string
	err    error
}

func (a *arguments) has(key string) bool { return a.values[key] != nil }

func (a *arguments) list(key string) []string {
	if a.has(key) && len(a.values[key]) == 0 {
		a.err = cmp.Or(a.err, fmt.Errorf("%s is an empty list", key))
	}
	return a.values[key]
}

func (a *arguments) text(key string) string {
	texts := a.list(key)
	if len(texts) > 1 {
		a.err = cmp.Or(a.err, fmt.Errorf("%s takes one value, not a list", key))
	}
	return strings.Join(texts, "")
}

func (a *arguments) duration(key string) time.Duration {
	return parsed(a, key, "a duration such as 300us or 2ms", func(text string) (time.Duration, bool) {
		d, err := time.ParseDuration(text)
		return d, err == nil && d >= 0
	})
}

func (a *arguments) count(key string) int {
	return parsed(a, key, "a whole number above 0", func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && n > 0
	})
}

func parsed[T any](a *arguments, key, want string, parse func(string) (T, bool)) (value T) {
	if !a.has(key) {
		return value
	}
	value, ok := parse(a.text(key))
	if !ok {
		a.err = cmp.Or(a.err, fmt.Errorf("%s is %.60q, but must be %s", key, a.text(key), want))
	}
	return value
}
