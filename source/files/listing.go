package files

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// SplitGlob cuts a location with forward slashes before the first element that has a wildcard. The folder keeps its
// last slash. Without a wildcard, the pattern is empty.
func SplitGlob(location string) (folder, pattern string) {
	wildcard := strings.IndexAny(location, "*?[{")
	if wildcard < 0 {
		return location, ""
	}
	cut := strings.LastIndexByte(location[:wildcard], '/') + 1
	return location[:cut], location[cut:]
}

// Choose turns everything below a folder into what [Store.List] returns, so that all stores agree. The pattern is
// from [SplitGlob], or empty for the whole folder. The location is for messages. Finding nothing is [fs.ErrNotExist].
func Choose(location, pattern string, all []File) ([]File, error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, fmt.Errorf("%s: no such file, and not a valid glob; check its brackets", location)
	}
	var list []File
	for _, file := range all {
		if format := logOf(file.Name()); format != "" && pattern == "" {
			return nil, fmt.Errorf("%s: holds a %s table, whose files may include deleted rows; export it as Parquet, "+
				"or read every file regardless with the glob '%s'", location, format, below(location, "**/*.parquet"))
		}
		if file.Size() > 0 && !hidden(pattern, file.Name()) && matches(pattern, file.Name()) {
			list = append(list, file)
		}
	}
	if len(list) == 0 {
		return nil, notFound(location + ": no data files here (hidden and empty files do not count); check the path")
	}
	slices.SortFunc(list, func(a, b File) int { return strings.Compare(a.Name(), b.Name()) })
	return list, nil
}

// notFound is an [fs.ErrNotExist] in its own words.
type notFound string

func (e notFound) Error() string      { return string(e) }
func (notFound) Is(target error) bool { return target == fs.ErrNotExist }

func below(location, pattern string) string { return strings.TrimRight(location, `/\`) + "/" + pattern }

// logOf names the table format whose transaction log the file belongs to, if any.
func logOf(name string) string {
	for element := range strings.SplitSeq(path.Dir(name), "/") {
		switch element {
		case "_delta_log":
			return "Delta Lake"
		case ".hoodie":
			return "Hudi"
		}
	}
	return ""
}

// matches reports whether the pattern matches a file or a folder above it.
func matches(pattern, name string) bool {
	if pattern == "" {
		return true
	}
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if doublestar.MatchUnvalidated(strings.TrimSuffix(pattern, "/"), name) {
			return true
		}
	}
	return false
}

// hidden reports whether a file, or a folder above it, is one that writers keep beside their data.
func hidden(pattern, name string) bool {
	folders, base := path.Split(name)
	for folder := range strings.SplitSeq(folders, "/") {
		if hiddenFolder(pattern, folder) {
			return true
		}
	}
	return base == "" || hiddenFile(base) && !spelled(pattern, base)
}

// hiddenFolder follows Hadoop's rule, under which a partition's key may start with an underscore.
func hiddenFolder(pattern, name string) bool {
	hidden := strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
	return hidden && !spelled(pattern, name)
}

// derived matches what Hugging Face's map, filter and shuffle leave beside a dataset's own files.
var derived = regexp.MustCompile(`^cache-[0-9a-f]{16}(_\d+_of_\d+)?\.arrow$`)

func hiddenFile(name string) bool {
	return name[0] == '.' || name[0] == '_' && !formatOfName(name).readable() ||
		strings.HasSuffix(name, ".crc") || strings.HasSuffix(name, "_$folder$") || derived.MatchString(name)
}

// spelled reports whether an element of the pattern asks for name by its first character, as a shell requires.
func spelled(pattern, name string) bool {
	for element := range strings.SplitSeq(pattern, "/") {
		if element != "" && element[0] == name[0] && doublestar.MatchUnvalidated(element, name) {
			return true
		}
	}
	return false
}
