package filter_test

import (
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/filter"
	"github.com/millrace-io/millrace/internal/testenv"
)

// spellings maps what people type to its canonical form.
var spellings = map[string]string{
	" \n":                                  "",
	"\ufeffWHERE age>=21;\r\n":             "age >= 21",
	"age\u00a0<> 21 -- adults\nAND ok":     "age != 21 and ok = true",
	"a = 1 or b = 2 and c = 3":             "a = 1 or b = 2 and c = 3",
	"((a = 1) or b = 2) and (c=3 and d=4)": "(a = 1 or b = 2) and c = 3 and d = 4",
	"not a = 1 and not not b":              "not (a = 1) and b = true",
	"NOT (a IN (1, 2))":                    "a not in (1, 2)",
	"21 < age":                             "age > 21",
	"a Not Between -1.5 And +1E3":          "a not between -1.5 and 1e3",
	"5 between lo and hi":                  "lo <= 5 and hi >= 5",
	"a between lo and hi and b is not nan": "a between lo and hi and b is not nan",
	"a > -Infinity and isnan(b)":           "a > -infinity and b is nan",
	"a is not null":                        "a is not null",
	"a is not true":                        "not (a = true and a is not null)",
	"a is distinct from 1":                 "not (a = 1 and a is not null)",
	"1=1 and a=1_000":                      "true and a = 1_000",
	"a LIKE 'x!%' ESCAPE '!'":              "a like 'x!%' escape '!'",
	"not starts_with(a, 'it''s')":          "not (starts_with(a, 'it''s'))",
	`path = 'C:\' or path = 'D:\'`:         `path = 'C:\' or path = 'D:\'`,
	"date >= DATE '2024-01-31'":            "date >= '2024-01-31'",
	"time < '2024-01-31'::timestamp":       "time < '2024-01-31'",
	"from = x'ff00' or größe = 'a\nb'":     "from = x'ff00' or größe = x'610a62'",
	`"cell type"."a""b" = "or"`:            `"cell type"."a""b" = "or"`,
	"`and` < `b c`":                        "\"and\" < `b c`",
	"RNA_snn_res.0.8 = 1":                  `RNA_snn_res."0"."8" = 1`,

	// SOMA and Python.
	`tissue == "lung" and is_primary_data == True`: "tissue = 'lung' and is_primary_data = true",
	`a in ['x', "y",] and b not in []`:             "a in ('x', 'y') and b not in ()",
	"(a > 1) & ~(b == False) | (c != None)":        "a > 1 and not (b = false) or c is not null",
	"a in [1, None] && !b":                         "(a in (1) or a is null) and not (b = true)",
	"200 < n <= 2500":                              "n > 200 and n <= 2500",
	`attr("n genes") > val(5)`:                     `"n genes" > 5`,
	`assay in ['10x 3\' v2', "10x 3' v3"]`:         "assay in ('10x 3'' v2', '10x 3'' v3')",
}

func TestParse(t *testing.T) {
	for text, want := range spellings {
		e, err := filter.Parse(text)
		if assert.NoError(t, err, text) {
			assert.Equal(t, want, e.String(), text)
		}
	}
}

func TestSyntaxErrorsPointAtTheirPlace(t *testing.T) {
	for marked, message := range map[string]string{
		"age > 21 >>amd b = 1":  `unexpected "amd"`,
		"age > >>":              "missing at the end",
		"(a = 1 and b = 2>>":    "missing at the end",
		"a = 1 and>>":           "missing at the end",
		"a = 1>>)":              `unexpected ")"`,
		"é = >>'abc":            "never closed",
		"a = >>‘abc’":           "curly quote",
		"a >>* 2 > 1":           "no arithmetic",
		"a in >>1":              `unexpected "1"`,
		"a in (1 >>2)":          `unexpected "2"`,
		"a in (1,>>,2)":         `unexpected ","`,
		"a in (1, >>cat)":       "single quotes",
		"a between 1 >>or 2":    `unexpected "or"`,
		"a not >>= 1":           `unexpected "="`,
		"a = >>and":             `unexpected "and"`,
		"a is >>5":              "takes null",
		">>'age' > 21":          "neither side is a column",
		">>'a' in (1)":          "expected a column",
		">>label 'cat'":         "expected an operator",
		"b and >>lower(a) = ''": "only functions",
		"a = >>1e999999999":     "at most 400",
		"a = >>x'f'":            "hexadecimal",
		">>a::int = 1":          "only text can be cast",
		"a or >>5":              "not a condition",
	} {
		_, err := filter.Parse(strings.Replace(marked, ">>", "", 1))
		var syntax *filter.SyntaxError
		if assert.ErrorAs(t, err, &syntax, marked) {
			assert.Contains(t, syntax.Message, message, marked)
			assert.Equal(t, strings.Index(marked, ">>"), syntax.Offset, "%s: %v", marked, err)
		}
	}
	_, err := filter.Parse("größe > 21\n  amd b = 1")
	assert.EqualError(t, err, `filter: at character 14: unexpected "amd": größe > 21 >>amd b = 1`)
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("(", depth) + "a" + strings.Repeat(")", depth) }
	_, err := filter.Parse(nested(filter.MaxDepth))
	require.NoError(t, err)
	_, err = filter.Parse(nested(1 << 20))
	assert.ErrorContains(t, err, "at character 201: nested more than 200 levels deep")
	assert.Less(t, len(err.Error()), 200)
	_, err = filter.Parse("a" + strings.Repeat(" ", filter.MaxLength))
	assert.ErrorContains(t, err, "over the limit of 4194304")

	record := testenv.EveryType(0, 10)
	flat := bind(t, strings.Repeat("id = 20 or ", 2000)+strings.Repeat("not ", 2000)+"id = 3", record.Schema())
	assert.Equal(t, []int{3}, eval(t, flat, record))

	e := filter.Col("id").In(1)
	for depth := 1; depth < filter.MaxDepth; depth++ {
		e = []func(filter.Expr) filter.Expr{filter.Col("id").Eq(1).And, filter.Not}[depth%2](e)
	}
	bind(t, e.String(), record.Schema())
	_, err = e.Or(e).Bind(record.Schema())
	assert.ErrorContains(t, err, "nested more than 200")
}

func TestBuild(t *testing.T) {
	type label string
	a := filter.Col("a")
	for want, e := range map[string]filter.Expr{
		"":                                     filter.Not(filter.And(filter.Expr{}, filter.Or())),
		"a > 21 and (a <= 0.1 or a != true)":   a.Gt(21).And(a.Le(float32(0.1)).Or(a.Ne(true))).And(filter.Expr{}),
		"a in (1, 2, 'x', x'00', null)":        a.In([]uint16{1, 2}, label("x"), []byte{0}, nil),
		"a not in (nan, inf, -inf, 1e+21)":     a.NotIn(math.NaN(), math.Inf(1), math.Inf(-1), 1e21),
		"a between '1m30s' and 7":              a.Between(90*time.Second, big.NewInt(7)),
		"a >= '2024-01-31T01:02:03.5Z'":        a.Ge(time.Date(2024, 1, 31, 1, 2, 3, 5e8, time.UTC)),
		"\"in\".\"b c\" < `null`.d":            filter.Col("in", "b c").Lt(filter.Col("null", "d")),
		"a is nan or a is not null":            a.IsNaN().Or(a.NotNull()),
		"starts_with(a, '%') and a like 'b_c'": a.HasPrefix("%").And(a.Like("b_c")),
	} {
		assert.Equal(t, want, e.String())
		again, err := filter.Parse(want)
		require.NoError(t, err)
		assert.Equal(t, want, again.String())
	}
	_, err := filter.Not(a.Eq(struct{}{})).And(a.IsNull()).Bind(testenv.EveryType(0, 1).Schema())
	assert.ErrorContains(t, err, "filter: column a: cannot compare with a struct {}")
}

func FuzzParse(f *testing.F) {
	for text := range spellings {
		f.Add(text)
	}
	f.Add("id < 2.5 or struct.n in (1, null) and dictionary like 'w%' or timestamp > '1970-01-01 00:00' or decimal = float32")
	f.Add("uuid = '00000000-0000-4000-8000-000000000001' and runs >= string_view or list is null or not bool")
	record := testenv.EveryType(0, 70).NewSlice(3, 70)
	f.Fuzz(func(t *testing.T, text string) {
		e, err := filter.Parse(text)
		if err != nil {
			require.NotContains(t, err.Error(), "\n")
			return
		}
		again, err := filter.Parse(e.String())
		require.NoError(t, err, e.String())
		require.Equal(t, e.String(), again.String())
		if p, err := e.Bind(record.Schema()); err == nil {
			require.Equal(t, eval(t, p, record), eval(t, bind(t, p.String(), record.Schema()), record))
		}
	})
}

func BenchmarkParseLongList(b *testing.B) {
	text := "id in (" + strings.Repeat("1234567, ", 100_000) + "0)"
	schema := testenv.EveryType(0, 1).Schema()
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		bind(b, text, schema)
	}
}
