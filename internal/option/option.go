// Package option lets a message name an option, which Go, pipebench and Python each spell in their own way.
//
//	option.Errorf("column %q differs; leave it out with %s", name, option.Name("columns"))
//
// The error reads as Go spells it. A front end calls [Spell] for its own spelling.
package option

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// A Style is a way to spell options.
type Style int

// The styles.
const (
	Go       Style = iota // WindowSize
	Flags                 // --window-size
	Keywords              // window_size
)

// A Mention is an option in a message.
type Mention struct {
	name  string
	value any
	label bool
}

// Name mentions an option. The name is in snake case.
func Name(name string) Mention { return Mention{name: name} }

// Label mentions an option at the start of a message, before a colon.
func Label(name string) Mention { return Mention{name: name, label: true} }

// Set mentions an option with a value: a string, a number, or true.
func Set(name string, value any) Mention { return Mention{name: name, value: value} }

// In spells the mention.
func (m Mention) In(style Style) string {
	value := fmt.Sprint(m.value)
	if text, ok := m.value.(string); ok && style != Flags {
		value = strconv.Quote(text)
	}
	switch style {
	case Flags:
		flag := "--" + strings.ReplaceAll(m.name, "_", "-")
		if m.value == nil || m.value == true {
			return flag
		}
		return flag + " " + value
	case Keywords:
		if m.label {
			return m.name
		}
		if m.value == nil {
			return m.name + "="
		}
		if m.value == true {
			value = "True"
		}
		return m.name + "=" + value
	}
	if m.value == nil {
		return field(m.name)
	}
	return field(m.name) + ": " + value
}

var initialisms = map[string]string{"ids": "IDs", "eos": "EOS", "sql": "SQL", "s3": "S3", "tiledb": "TileDB"}

// field returns the name of an option's field in Go.
func field(name string) string {
	if name == "pack" { // it and the options that start with it are the fields of pack.Options
		return "Column"
	}
	name = strings.TrimPrefix(name, "pack_")
	var b strings.Builder
	for word := range strings.SplitSeq(name, "_") {
		if initialism, ok := initialisms[word]; ok {
			b.WriteString(initialism)
		} else {
			b.WriteString(strings.ToUpper(word[:1]) + word[1:])
		}
	}
	return b.String()
}

// A message is an error that mentions options.
type message struct {
	format string
	args   []any
}

// Errorf is [fmt.Errorf], with a %s for each [Mention].
func Errorf(format string, args ...any) error { return &message{format, args} }

func (m *message) in(style Style) error {
	args := make([]any, len(m.args))
	for i, arg := range m.args {
		args[i] = arg
		if mention, ok := arg.(Mention); ok {
			args[i] = mention.In(style)
		}
	}
	return fmt.Errorf(m.format, args...)
}

func (m *message) Error() string   { return m.in(Go).Error() }
func (m *message) Unwrap() []error { return causes(m.in(Go)) }

// Spell returns the text of an error, with the options that it or its causes mention in a style.
func Spell(err error, style Style) string {
	text := err.Error()
	if m, ok := err.(*message); ok { //nolint:errorlint // the causes are visited below
		text = m.in(style).Error()
	}
	// A wrapper has copied its cause's text, so that is where the cause's own spelling goes.
	for _, cause := range causes(err) {
		text = strings.Replace(text, cause.Error(), Spell(cause, style), 1)
	}
	return text
}

func causes(err error) []error {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return joined.Unwrap()
	}
	if cause := errors.Unwrap(err); cause != nil {
		return []error{cause}
	}
	return nil
}
