package remote

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/millrace-io/millrace/internal/scheme"
)

var (
	// host matches a plain host and port. A colon that is followed by anything else starts a password.
	host = regexp.MustCompile(`^(\[[^\]/@]*\]|[^:/?#@]*)(:\d*)?([/?#]|$)`)
	// container matches what Azure writes in the place of a user.
	container = regexp.MustCompile(`^[a-z0-9$-]{3,63}@`)
	query     = regexp.MustCompile(`\?[\w.-]+=.*`)
	// printedScheme also matches a scheme with one slash, which is what a library for paths makes of a URL.
	printedScheme = regexp.MustCompile(scheme.Pattern + `|(?i)^(https?|s3[an]?):[/\\]`)
	// inText matches a URL, with or without its scheme, up to a space or a quotation mark.
	inText = regexp.MustCompile(`(?i)(` + startsURL + `|` + startsPassword + `|` + startsQuery + `)` + restOfURL)
	drive  = regexp.MustCompile(`^/[a-zA-Z]:/`)
)

// The parts of inText.
const (
	startsURL      = `[a-z][a-z0-9+.-]+://|(https?|s3[an]?):[/\\]`
	startsPassword = `[\w.-]+:[^\s"/\\]+@`
	startsQuery    = `\?[\w.-]+=`
	restOfURL      = `[^\s"]*[^\s"':;,)]` // punctuation at its end belongs to the sentence
)

// localPath returns the path in a file: URL, and any other location as it is.
func localPath(location string) string {
	path, ok := strings.CutPrefix(location, "file:")
	if !ok || !strings.HasPrefix(path, "/") {
		return location
	}
	path = strings.TrimPrefix(path, "//localhost")
	path = strings.TrimPrefix(path, "//")
	if drive.MatchString(path) {
		path = path[1:]
	}
	// Browsers escape a path and Hadoop does not, so one that exists as it is written wins.
	if plain, err := url.PathUnescape(path); err == nil && plain != path && !exists(path) {
		path = plain
	}
	return filepath.FromSlash(path)
}

// Redact returns a location that is safe to print: a URL loses its user, its password and its query.
func Redact(location string) string {
	start := printedScheme.FindString(location)
	if start == "" {
		return location
	}
	rest := location[len(start):]
	if scheme.Service(location) == "azure" {
		start += container.FindString(rest)
		rest = location[len(start):]
	}
	for !host.MatchString(rest) { // a password may hold slashes and at signs that nobody escaped
		_, rest, _ = strings.Cut(rest, "@")
	}
	if scheme.Service(location) != "" { // where a lone question mark is a wildcard
		return start + query.ReplaceAllString(rest, "")
	}
	if end := strings.IndexAny(rest, "?#"); end >= 0 {
		rest = rest[:end]
	}
	return start + rest
}

// RedactText is [Redact] for every URL in a message, and for whatever looks like one that has lost its scheme.
func RedactText(message string) string {
	return inText.ReplaceAllStringFunc(message, func(address string) string {
		if printedScheme.MatchString(address) {
			return Redact(address)
		}
		const assumed = "https://"
		return strings.TrimPrefix(Redact(assumed+address), assumed)
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
