package main

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/option"
)

func TestSplitList(t *testing.T) {
	for text, want := range map[string][]string{
		`a,b,`:                   {"a", "b"},
		`a, b`:                   {"a", " b"},
		`a\,b,c\d`:               {"a,b", `c\d`},
		`"weight(kg, 0)", b`:     {"weight(kg, 0)", "b"},
		`a, " b" ,"\"\u03b3",""`: {"a", " b", `"γ`, ""},
		`5" disk,"a"b,"open`:     {`5" disk`, `"a"b`, `"open`},
	} {
		assert.Equal(t, want, option.SplitList(text, ','), text)
	}
}

func FuzzSplitList(f *testing.F) {
	f.Add(`a, "b"`, `c\`)
	f.Fuzz(func(t *testing.T, a, b string) {
		option.SplitList(a, ',')
		require.Equal(t, []string{a, b}, option.SplitList(strconv.Quote(a)+", "+strconv.Quote(b), ','))
	})
}

func TestColumnsMayBeQuoted(t *testing.T) {
	out := pipebench(t, "cat TABLE --batch-size 1 --max-steps 1 --format jsonl --columns", `"label", id`)
	assert.Regexp(t, `^\{"label":\d+,"id":\d+\}\n$`, out)
}

func TestNoSecretIsPrinted(t *testing.T) {
	for _, url := range []string{
		"https://me:SECRET@127.0.0.1:1/a.parquet?sig=SECRET",
		"http:/me:SECRET@127.0.0.1:1/a.parquet?sig=SECRET",
		"/home/me/https:/me:SECRET@127.0.0.1:1/a.parquet",
		"s3:/key:SEC/SECRET@bucket/a.parquet",
		"me:SECRET@127.0.0.1:1/a.parquet",
		"127.0.0.1:1/a.parquet?X-Amz-Signature=SECRET",
	} {
		lines := []string{"URL", "demo URL", "run TABLE --seed URL", "run TABLE --source=URL", "run TABLE --resume URL", "run TABLE --columns URL",
			"run TABLE --save-state URL", "sweep TABLE --vary URL"}
		if !strings.Contains(url, "://") {
			lines = append(lines, "run URL", "sweep TABLE --vary source=URL")
		}
		for _, text := range lines {
			var out bytes.Buffer
			assert.NotZero(t, execute(t.Context(), line(strings.Replace(text, "URL", url, 1)), &out, &out), text)
			assert.NotContains(t, out.String(), "SECRET", text)
		}
	}
	var out bytes.Buffer
	execute(t.Context(), []string{`https://me:a "SECRET@127.0.0.1:1/a`}, &out, &out)
	assert.NotContains(t, out.String(), "SECRET")
}
