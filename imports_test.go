package millrace_test

import (
	"os"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"
)

const module = "github.com/millrace-io/millrace"

func TestImportRules(t *testing.T) {
	t.Run("packages import only from lower lines of the diagram", func(t *testing.T) {
		lines := diagramLines(t)
		unused := diagramLines(t)
		for importer, imports := range goList(t, ".Imports") {
			from := entryOf(lines, importer)
			delete(unused, from)
			if from == "" {
				t.Errorf("%s is not in the diagram", importer)
			}
			for _, imported := range imports {
				if to := entryOf(lines, imported); to != "" && to != from && lines[to] <= lines[from] {
					t.Errorf("%s imports %s, but %s is not below %s", importer, imported, to, from)
				}
			}
		}
		for entry := range unused {
			t.Errorf("the diagram has %s, which is no package", entry)
		}
	})

	t.Run("programs link only what they use", func(t *testing.T) {
		const heavy = `iceberg|gocloud|aws|duckdb|purego|opentelemetry|millrace/source/(remote|soma)|runtime/cgo`
		forbidden := map[string]string{
			module:                     `parquet-go|` + heavy,
			module + "/stage":          `arrow|millrace/`,
			module + "/partition":      `arrow`,
			module + "/prefetch":       `arrow|millrace/partition`,
			module + "/transform":      `millrace/(filter|partition)|` + heavy,
			module + "/source/parquet": heavy,
			module + "/source/ipc":     heavy,
			module + "/source/remote":  `gocloud|Azure|colinmarc|oauth2|grpc`,
		}
		t.Setenv("CGO_ENABLED", "0")
		linked := goList(t, ".Deps")
		for name, pattern := range forbidden {
			if len(linked[name]) == 0 {
				t.Errorf("%s was not listed", name)
			}
			rule := regexp.MustCompile(pattern)
			for _, dependency := range linked[name] {
				if rule.MatchString(dependency) {
					t.Errorf("%s links %s", name, dependency)
				}
			}
		}
	})
}

// diagramLines returns the line of each entry in the manual's diagram of layers.
func diagramLines(t *testing.T) map[string]int {
	page := string(must(os.ReadFile("docs/architecture.md")))
	_, section, found := strings.Cut(page, "## Layers")
	if !found {
		t.Fatal("the manual has no section on layers")
	}
	diagram := strings.Split(section, "```")[1]
	lines := map[string]int{}
	for number, line := range strings.Split(diagram, "\n") {
		_, entries, _ := strings.Cut(line, "│")
		for entry := range strings.FieldsSeq(entries) {
			lines[entry] = number
		}
	}
	return lines
}

// entryOf returns the entry of the diagram that covers a package, or "" if there is none.
func entryOf(lines map[string]int, importPath string) string {
	if importPath == module {
		return "millrace"
	}
	folder, ours := strings.CutPrefix(importPath, module+"/")
	for ; ours && folder != "."; folder = path.Dir(folder) {
		if _, listed := lines[folder]; listed {
			return folder
		}
	}
	return ""
}

// goList returns a list-valued field of go list for each package.
func goList(t *testing.T, field string) map[string][]string {
	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join `+field+` " "}}`, "./...")
	list.Env = append(os.Environ(), "GOFLAGS=-buildvcs=false")
	list.Stderr = os.Stderr
	values := map[string][]string{}
	for line := range strings.Lines(string(must(list.Output()))) {
		words := strings.Fields(line)
		values[words[0]] = words[1:]
	}
	return values
}
