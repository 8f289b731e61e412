//go:build duckdb_arrow

package sql

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/gather"
	"github.com/millrace-io/millrace/transform"
)

type query struct {
	text      string
	functions []Function
}

func newTransform(text string, functions []Function) (transform.Transform, error) {
	for _, f := range functions {
		if _, err := f.config(); err != nil {
			return nil, fmt.Errorf("sql: function %s: %w", f.name, err)
		}
	}
	return query{text, functions}, nil
}

func (q query) Bind(ctx context.Context, in transform.Input) (transform.Bound, error) {
	r := &runner{query: q}
	if err := r.plan(ctx, in.Schema); err != nil {
		return transform.Bound{}, errors.Join(fmt.Errorf("sql: %w", err), r.close())
	}
	// The text may hold a secret, so only its digest is shown and recorded.
	digest := sha256.Sum256([]byte(q.text))
	return transform.Bound{
		Name:        fmt.Sprintf("sql(%x)", digest[:6]),
		Schema:      r.schema,
		ChangesRows: r.changesRows,
		Apply:       r.apply,
		Close:       r.close,
	}, nil
}

// A runner is a query that is bound to its input.
type runner struct {
	query
	schema      *arrow.Schema
	from        []origin // for each column
	changesRows bool
	random      bool
	numbered    bool // the last column that statement gives says which row of the input each row is

	staged       []int // the input columns that DuckDB is given
	stagedSchema *arrow.Schema
	views        string // defines batch on the staged columns, and answer on batch
	statement    string // empty if nothing is computed

	mu   sync.Mutex
	idle []*engine
}

// An origin says where a column of the output comes from.
type origin struct {
	index    int // among the input's columns, or among those that the statement gives
	computed bool
}

// plan checks the query, and decides what DuckDB is given and what it computes.
func (r *runner) plan(ctx context.Context, input *arrow.Schema) error {
	columns := map[string]int{}
	for i, field := range input.Fields() {
		if j, ok := columns[fold(field.Name)]; ok {
			return fmt.Errorf("SQL cannot tell the columns %q and %q apart; rename one first", input.Field(j).Name, field.Name)
		}
		columns[fold(field.Name)] = i
	}
	parsed, mayReadClock, err := r.inspect(ctx, columns)
	if err != nil {
		return err
	}
	l := lineageOf(r.text, parsed, columns, r.changesRows)
	r.numbered = l.numbered != ""
	r.stage(input, l)
	for _, i := range r.staged {
		if field := input.Field(i); !readable(field.Type) {
			return fmt.Errorf("DuckDB cannot read the column %q, which is %v; cast or drop it first", field.Name, field.Type)
		}
	}
	e, err := r.take(ctx)
	if err != nil {
		return err
	}
	defer r.put(e)
	text := cmp.Or(l.numbered, r.text)
	result, err := e.query(ctx, memory.DefaultAllocator, text)
	if err != nil {
		return err
	}
	defer result.Release()
	if mayReadClock {
		if err := checkBound(ctx, e, text); err != nil {
			return err
		}
	}
	return r.route(input, columns, l, result.Schema())
}

// route decides where each column of the query's result comes from.
func (r *runner) route(input *arrow.Schema, columns map[string]int, l lineage, result *arrow.Schema) error {
	var fields []arrow.Field
	var computed []string
	seen := map[string]bool{}
	for i, field := range result.Fields() {
		name := fold(field.Name)
		if r.numbered && name == rowNumber {
			continue
		}
		if seen[name] {
			return fmt.Errorf("the query gives two columns named %q; rename one with AS, or write * REPLACE (... AS %s)",
				field.Name, identifier(field.Name))
		}
		seen[name] = true
		if from, ok := l.handsOn[name]; ok {
			own := input.Field(columns[from])
			own.Name = field.Name
			fields = append(fields, own)
			r.from = append(r.from, origin{index: columns[from]})
		} else {
			fields = append(fields, field)
			r.from = append(r.from, origin{index: len(computed), computed: true})
			computed = append(computed, "#"+strconv.Itoa(i+1))
		}
	}
	if r.numbered {
		computed = append(computed, identifier(rowNumber))
	}
	if computed != nil {
		r.statement = "SELECT " + strings.Join(computed, ", ") + " FROM answer"
	}
	metadata := input.Metadata()
	r.schema = arrow.NewSchema(fields, &metadata)
	return nil
}

// inspect parses and checks the query.
func (r *runner) inspect(ctx context.Context, columns map[string]int) (_ node, mayReadClock bool, err error) {
	e, err := openEngine(ctx, nil)
	if err != nil {
		return nil, false, err
	}
	defer func() { err = errors.Join(err, e.close()) }()
	parsed, err := e.parse(ctx, r.text)
	if err != nil {
		return nil, false, err
	}
	builtins, err := catalog()
	if err != nil {
		return nil, false, err
	}
	if err := checkNames(r.functions, builtins); err != nil {
		return nil, false, err
	}
	in := inspector{engine: e, columns: columns, catalog: builtins, called: map[string]bool{}}
	err = in.inspect(ctx, parsed)
	r.changesRows = in.changesRows
	r.random = in.called["random"]
	return parsed, in.mayReadClock, err
}

// checkNames refuses a Go function whose name is empty, repeated, or that of one of DuckDB's.
func checkNames(functions []Function, builtins map[string]builtin) error {
	seen := map[string]bool{}
	for _, f := range functions {
		name := fold(f.name)
		_, isBuiltin := builtins[name]
		if isBuiltin || seen[name] || name == "" {
			return fmt.Errorf("the function name %q is taken; choose another", f.name)
		}
		seen[name] = true
	}
	return nil
}

// stage decides which columns DuckDB is given. The view batch has the others too, but as nulls.
func (r *runner) stage(input *arrow.Schema, l lineage) {
	// The first staged column carries the row count, and the row numbers if they are wanted.
	fields := []arrow.Field{{Name: "rows", Type: arrow.Null, Nullable: true}}
	selected := make([]string, input.NumFields())
	for i, field := range input.Fields() {
		value := "NULL"
		if l.all || l.needed[fold(field.Name)] {
			value = "c" + strconv.Itoa(i)
			r.staged = append(r.staged, i)
			fields = append(fields, arrow.Field{Name: value, Type: field.Type, Nullable: true})
		}
		selected[i] = value + " AS " + identifier(field.Name)
	}
	if r.numbered {
		fields[0].Type = arrow.PrimitiveTypes.Uint32
		selected = append(selected, `"rows" AS `+identifier(rowNumber))
	}
	r.stagedSchema = arrow.NewSchema(fields, nil)
	batch := "CREATE TEMP VIEW batch AS SELECT " + strings.Join(selected, ", ") + " FROM temp.main.staged"
	answer := "CREATE TEMP VIEW answer AS " + cmp.Or(l.numbered, r.text)
	r.views = batch + "; " + answer
}

// take returns an idle engine, or a new one.
func (r *runner) take(ctx context.Context) (*engine, error) {
	if e := r.takeIdle(); e != nil {
		return e, nil
	}
	e, err := openEngine(ctx, r.functions)
	if err != nil {
		return nil, err
	}
	if err := r.createViews(ctx, e); err != nil {
		return nil, errors.Join(err, e.close())
	}
	return e, nil
}

// takeIdle returns nil if no engine is idle.
func (r *runner) takeIdle() *engine {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.idle) == 0 {
		return nil
	}
	last := len(r.idle) - 1
	e := r.idle[last]
	r.idle = r.idle[:last]
	return e
}

// createViews defines the views in a new engine, on an empty table staged.
func (r *runner) createViews(ctx context.Context, e *engine) error {
	empty := emptyRecord(r.stagedSchema)
	defer empty.Release()
	if err := e.load(ctx, empty); err != nil {
		return err
	}
	return e.exec(ctx, r.views)
}

func (r *runner) put(e *engine) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.idle = append(r.idle, e)
}

func (r *runner) close() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.idle {
		err = errors.Join(err, e.close())
	}
	r.idle = nil
	return err
}

func (r *runner) apply(ctx context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	result := in
	if r.statement != "" {
		computed, err := r.run(ctx, call, in)
		if err != nil {
			return nil, err
		}
		defer computed.Release()
		result = computed
	}
	var kept []gather.Row
	if r.numbered {
		kept = keptRows(result)
	}
	columns := make([]arrow.Array, len(r.from))
	for i, from := range r.from {
		switch {
		case from.computed:
			columns[i] = result.Column(from.index)
		case r.numbered:
			data, err := gather.Rows(call.Mem, []arrow.ArrayData{in.Column(from.index).Data()}, kept)
			if err != nil {
				return nil, err
			}
			columns[i] = array.MakeFromData(data)
			data.Release()
			defer columns[i].Release()
		default:
			columns[i] = in.Column(from.index)
		}
	}
	return array.NewRecordBatch(r.schema, columns, result.NumRows()), nil
}

// keptRows returns the input row of each row of a numbered result.
func keptRows(result arrow.RecordBatch) []gather.Row {
	last := int(result.NumCols()) - 1
	numbers := result.Column(last).(*array.Uint32).Uint32Values()
	rows := make([]gather.Row, len(numbers))
	for i, number := range numbers {
		rows[i].Index = number
	}
	return rows
}

// firstColumn returns the first staged column of a batch.
func (r *runner) firstColumn(mem memory.Allocator, rows int) arrow.Array {
	if !r.numbered {
		return array.NewNull(rows)
	}
	numbers := array.NewUint32Builder(mem)
	defer numbers.Release()
	numbers.Reserve(rows)
	for i := range uint32(rows) {
		numbers.UnsafeAppend(i)
	}
	return numbers.NewArray()
}

// run stages a batch in an engine, and returns what the statement computes from it.
func (r *runner) run(ctx context.Context, call transform.Call, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	e, err := r.take(ctx)
	if err != nil {
		return nil, err
	}
	defer r.put(e)
	columns := []arrow.Array{r.firstColumn(call.Mem, int(in.NumRows()))}
	defer columns[0].Release()
	for _, i := range r.staged {
		column := in.Column(i)
		if _, nested := column.DataType().(arrow.NestedType); nested { // DuckDB misreads slices of structs
			whole, err := gather.Spans(call.Mem, []arrow.ArrayData{column.Data()}, []gather.Span{{Hi: column.Len()}})
			if err != nil {
				return nil, err
			}
			column = array.MakeFromData(whole)
			whole.Release()
			defer column.Release()
		}
		if hasNanoseconds(column.Data()) {
			const advice = "cast it to int64 first, or only select it, straight from batch"
			return nil, fmt.Errorf("DuckDB would drop the nanoseconds of the column %q; %s", in.ColumnName(i), advice)
		}
		columns = append(columns, column)
	}
	staged := array.NewRecordBatch(r.stagedSchema, columns, in.NumRows())
	defer staged.Release()
	if err := e.load(ctx, staged); err != nil {
		return nil, err
	}
	if r.random && call.ByRow {
		return nil, errors.New("the query draws random numbers, which would depend on the world size under a global batch size; " +
			"use hash() of a column that identifies the row, or a function that draws by row")
	}
	if r.random {
		if err := e.exec(ctx, "SELECT setseed(?)", call.Rand.Float64()); err != nil {
			return nil, err
		}
	}
	return e.query(ctx, call.Mem, r.statement)
}
