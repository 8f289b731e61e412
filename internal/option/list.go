package option

import (
	"strconv"
	"strings"
)

// SplitList cuts text at each separator that is neither in a quoted item nor after a backslash. Spaces around an item
// are kept, since a name may start with one. If any item is quoted they are trimmed, as such a name would be quoted too.
func SplitList(text string, separator rune) []string {
	if separator < 0 {
		return []string{text}
	}
	sep := string(separator)
	var items, trimmed []string
	anyQuoted := false
	for text != "" {
		item, rest, quoted := cutQuoted(text, sep)
		bare := item
		if !quoted {
			item, rest = cutPlain(text, sep)
			bare = strings.TrimSpace(item)
		}
		items = append(items, item)
		trimmed = append(trimmed, bare)
		anyQuoted = anyQuoted || quoted
		text = rest
	}
	if anyQuoted {
		return trimmed
	}
	return items
}

// cutQuoted takes the first item off a list, if it is a string in Go's syntax.
func cutQuoted(text, sep string) (item, rest string, ok bool) {
	text = strings.TrimLeft(text, " ")
	quoted, err := strconv.QuotedPrefix(text)
	if err != nil || quoted[0] != '"' {
		return "", "", false
	}
	after := strings.TrimLeft(text[len(quoted):], " ")
	rest, more := strings.CutPrefix(after, sep)
	item, err = strconv.Unquote(quoted)
	return item, rest, err == nil && (more || rest == "")
}

// cutPlain takes the first item off a list, in which a backslash keeps a separator.
func cutPlain(text, sep string) (item, rest string) {
	item, rest, more := strings.Cut(text, sep)
	for more && strings.HasSuffix(item, `\`) {
		var next string
		next, rest, more = strings.Cut(rest, sep)
		item = strings.TrimSuffix(item, `\`) + sep + next
	}
	return item, rest
}
