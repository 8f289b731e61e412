package transform

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/transform/internal/vector"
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
	var last valueSyntax
	for _, arg := range given {
		if arg.Second == nil {
			unkeyed, last = append(unkeyed, arg.First.texts()), arg.First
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
	if variadic && len(unkeyed) > 0 && open[len(unkeyed)-1] == "value" && looksLikeName(last.Text) {
		return nil, fmt.Errorf("%.60s could be a column or the value, so quote it or give value=%.60[1]s", last.Text)
	}
	for _, key := range keys[:required] {
		if !args.has(key) {
			return nil, fmt.Errorf("%s is missing", key)
		}
	}
	transform := b.build(&args)
	return transform, args.err
}

// looksLikeName reports whether a token starts with a letter, and is not a boolean or a float such as NaN.
func looksLikeName(token string) bool {
	first, _ := utf8.DecodeRuneInString(token)
	_, notFloat := strconv.ParseFloat(token, 64)
	_, notBool := strconv.ParseBool(token)
	return (unicode.IsLetter(first) || first == '_') && notFloat != nil && (notBool != nil || len(token) == 1)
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

func (a *arguments) count(key string, least int) int {
	return parsed(a, key, fmt.Sprintf("a whole number from %d", least), func(text string) (int, bool) {
		n, err := strconv.Atoi(text)
		return n, err == nil && n >= least
	})
}

func (a *arguments) positive(key string) float64 {
	return parsed(a, key, "a number above 0", func(text string) (float64, bool) {
		v, err := strconv.ParseFloat(text, 64)
		return v, err == nil && v > 0
	})
}

func (a *arguments) numbers(key string) (numbers []float64) {
	for _, text := range a.list(key) {
		v, err := strconv.ParseFloat(text, 64)
		if err != nil {
			a.err = cmp.Or(a.err, fmt.Errorf("%s holds %.60q, but must hold numbers", key, text))
		}
		numbers = append(numbers, v)
	}
	return numbers
}

func (a *arguments) flag(key string) bool {
	return parsed(a, key, "true or false", func(text string) (bool, bool) {
		set, err := strconv.ParseBool(text)
		return set, err == nil
	})
}

func (a *arguments) dataType(key string) arrow.DataType {
	return parsed(a, key, "one of "+typeNames(), func(text string) (arrow.DataType, bool) {
		t, ok := vector.Types[strings.ToLower(text)]
		return t, ok
	})
}

// value returns an argument whose type is that of a column.
func (a *arguments) value(key string) any {
	return parsed(a, key, "", func(text string) (any, bool) { return text, true })
}

// secret returns an argument that may instead be in the environment variable that key_env names. One that is given
// must not be empty, or an unset shell variable would silently turn the protection off.
func (a *arguments) secret(key string) string {
	text, variable := a.text(key), key+"_env"
	switch {
	case a.has(key) && a.has(variable):
		a.err = cmp.Or(a.err, fmt.Errorf("%s and %s are both given", key, variable))
	case a.has(key) && text == "":
		a.err = cmp.Or(a.err, fmt.Errorf("%s is empty", key))
	case a.has(variable):
		if text = os.Getenv(a.text(variable)); text == "" {
			a.err = cmp.Or(a.err, fmt.Errorf("the environment variable that %s names is empty or not set", variable))
		}
	}
	return text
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
