package strata

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/millrace-io/millrace/internal/cell"
	"github.com/millrace-io/millrace/internal/fieldpath"
	"github.com/millrace-io/millrace/internal/option"
)

// maxValues is the most distinct values in a column to balance or to order by.
const maxValues = 100_000

// A value is one of a column's, of any type. Nulls come last.
type value struct {
	place   int8 // plain, notANumber or null
	integer int64
	float   float64
	text    string
}

const (
	plain = iota
	notANumber
	null
)

func (v value) compare(other value) int {
	return cmp.Or(cmp.Compare(v.place, other.place), cmp.Compare(v.integer, other.integer),
		cmp.Compare(v.float, other.float), cmp.Compare(v.text, other.text))
}

// A key is a column to sort by, and the values that have been found in it.
type key struct {
	option string
	path   []string // nil if the option is not given

	mu      sync.Mutex
	numbers map[value]int32
}

func newKey(schema *arrow.Schema, optionName, column string) (*key, error) {
	k := &key{option: optionName, numbers: map[value]int32{}}
	if column == "" {
		k.numbers[value{}] = 0
		return k, nil
	}
	path, t, err := fieldpath.Path{column}.Find(schema.Fields())
	if err == nil && cell.KindOf(cell.Plain(t)) == cell.Other {
		err = fmt.Errorf("%q is %s; choose a column or field of numbers, text or times", column, t)
	}
	if err != nil {
		return nil, option.Errorf("%s: %w", option.Label(optionName), err)
	}
	k.path = path
	return k, nil
}

// number returns the number of a value, in the order in which they were found.
func (k *key) number(v value) (int32, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	number, known := k.numbers[v]
	if known {
		return number, nil
	}
	if len(k.numbers) == maxValues {
		return 0, option.Errorf("%s: the column %q has over %d values; choose one with fewer, such as a day or a class",
			option.Label(k.option), strings.Join(k.path, "."), maxValues)
	}
	v.text = strings.Clone(v.text)
	k.numbers[v] = int32(len(k.numbers))
	return k.numbers[v], nil
}

// places returns, for each number, the place of its value in ascending order.
func (k *key) places() []int32 {
	places := make([]int32, len(k.numbers))
	for place, v := range slices.SortedFunc(maps.Keys(k.numbers), value.compare) {
		places[k.numbers[v]] = int32(place)
	}
	return places
}

// A keyReader numbers the values of a key on one goroutine.
type keyReader struct {
	*key
	integers map[int64]int32
	others   map[value]int32
}

func (k *key) reader() keyReader { return keyReader{k, map[int64]int32{}, map[value]int32{}} }

// read sets numbers to those of a record's values.
func (r keyReader) read(record arrow.RecordBatch, numbers []int32) error {
	if r.path == nil {
		clear(numbers)
		return nil
	}
	field := record.Schema().FieldIndices(r.path[0])[0]
	column := cell.Find(record.Column(field).Data(), r.path[1:])
	valueAt := valuesOf(&column)
	var last value
	for row := range numbers {
		v := value{place: null}
		if i := column.At(row); i >= 0 {
			v = valueAt(i)
		}
		if row > 0 && v == last {
			numbers[row] = numbers[row-1]
			continue
		}
		var err error
		if numbers[row], err = r.numberOf(v); err != nil {
			return err
		}
		last = v
	}
	return nil
}

func (r keyReader) numberOf(v value) (int32, error) {
	isInteger := v == value{integer: v.integer}
	number, known := int32(0), false
	if isInteger {
		number, known = r.integers[v.integer]
	} else {
		number, known = r.others[v]
	}
	if known {
		return number, nil
	}
	number, err := r.number(v)
	if isInteger {
		r.integers[v.integer] = number
	} else {
		v.text = strings.Clone(v.text)
		r.others[v] = number
	}
	return number, err
}

// valuesOf returns a reader of values that are not null.
func valuesOf(c *cell.Column) func(i int) value {
	switch cell.KindOf(c.Type) {
	case cell.Null:
		return nil
	case cell.Text:
		text := c.Texts()
		return func(i int) value { return value{text: text(i)} }
	case cell.Float:
		float := c.Floats()
		return func(i int) value {
			if math.IsNaN(float(i)) {
				return value{place: notANumber}
			}
			return value{float: float(i)}
		}
	case cell.Decimal: // the float sorts them, and the digits keep apart those that it rounds alike
		float, digits := c.Floats(), c.Bigs()
		return func(i int) value { return value{float: float(i), text: digits(i).String()} }
	case cell.Unsigned:
		integer := c.Ints()
		return func(i int) value { return value{integer: integer(i) ^ math.MinInt64} }
	}
	integer := c.Ints()
	return func(i int) value { return value{integer: integer(i)} }
}
