// Package report lays out what pipebench measured: as text, as a live view on a terminal and as a page.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/mattn/go-runewidth"

	"github.com/millrace-io/millrace/internal/human"
)

// width is that of the screen that text must fit.
const width = 80

// Plain escapes whatever a terminal would obey in text, which may come from the data.
func Plain(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// A sheet is text that is built a line at a time.
type sheet struct{ strings.Builder }

func (s *sheet) line(format string, args ...any) {
	s.WriteString(strings.TrimRight(Plain(fmt.Sprintf(format, args...)), " ") + "\n")
}

// paragraph wraps text to the screen. Its first line starts with head, and the others are indented to match.
func (s *sheet) paragraph(head, text string) {
	line, empty := head, true
	for word := range strings.FieldsSeq(Plain(text)) {
		if !empty && runewidth.StringWidth(line+word) > width {
			s.line("%s", line)
			line = strings.Repeat(" ", len(head))
		}
		line, empty = line+word+" ", false
	}
	s.line("%s", line)
}

// A Fact is one named line of a report.
type Fact struct{ Name, Text string }

func (s *sheet) facts(facts []Fact) {
	longest := 0
	for _, f := range facts {
		longest = max(longest, len(f.Name))
	}
	for _, f := range facts {
		s.paragraph(fmt.Sprintf("%-*s  ", longest, f.Name), f.Text)
	}
}

// table aligns rows. Columns are set to the right, but for those that are listed.
func (s *sheet) table(rows [][]string, left ...int) {
	widths := make([]int, len(rows[0]))
	for _, row := range rows {
		for i, text := range row {
			widths[i] = max(widths[i], runewidth.StringWidth(Plain(text)))
		}
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, text := range row {
			if cells[i] = runewidth.FillLeft(Plain(text), widths[i]); slices.Contains(left, i) {
				cells[i] = runewidth.FillRight(Plain(text), widths[i])
			}
		}
		s.line("%s", strings.Join(cells, "  "))
	}
}

// bar fills so many cells with each mark in turn, by its share, and the rest with the last mark.
func bar(cells int, marks string, shares ...float64) string {
	var b strings.Builder
	var sum float64
	drawn := 0
	for i, mark := range []rune(marks) {
		end := cells
		if i < len(shares) {
			sum += max(shares[i], 0)
			end = min(int(math.Round(sum*float64(cells))), cells)
		}
		b.WriteString(strings.Repeat(string(mark), end-drawn))
		drawn = end
	}
	return b.String()
}

func comma[T int | int64 | float64](n T) string { return humanize.Comma(int64(math.Round(float64(n)))) }

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func count[T int | int64](n T, thing string) string {
	if n == 1 {
		return "1 " + thing
	}
	return comma(n) + " " + thing + "s"
}

func seconds(s float64) time.Duration { return human.Time(time.Duration(s * float64(time.Second))) }

// fraction is part over whole, or 0 if there is no whole.
func fraction[T ~int | ~int64 | ~float64](part, whole T) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}
