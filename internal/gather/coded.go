package gather

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/millrace-io/millrace/internal/codes"
	"github.com/millrace-io/millrace/internal/pool"
)

// codeType tells coded arrays from the dictionary arrays that users are given.
type codeType struct{ arrow.Uint16Type }

// NewCoded returns a coded array: a stand-in for an array of the dictionary's type that is cheaper to hold and to move.
// Its buffer has a uint16 for each row, which must be within the dictionary. The dictionary starts with its only null.
func NewCoded(buffer *memory.Buffer, dictionary arrow.ArrayData) arrow.ArrayData {
	typ := &arrow.DictionaryType{IndexType: &codeType{}, ValueType: dictionary.DataType()}
	return array.NewDataWithDictionary(typ, buffer.Len()/2, []*memory.Buffer{nil, buffer}, 0, 0, dictionary.(*array.Data))
}

// Codable reports whether codes can stand in for values of a type, and are smaller.
func Codable(typ arrow.DataType) bool {
	if typ.ID() == arrow.DICTIONARY || typ.ID() == arrow.EXTENSION {
		return false
	}
	if fixed, ok := typ.(arrow.FixedWidthDataType); ok {
		return fixed.BitWidth() >= 32
	}
	return arrow.IsBaseBinary(typ.ID())
}

// IsCoded reports whether an array came from [NewCoded], or was gathered from one.
func IsCoded(data arrow.ArrayData) bool { return isCoded(data.DataType()) }

func isCoded(typ arrow.DataType) bool {
	dictionary, ok := typ.(*arrow.DictionaryType)
	if !ok {
		return false
	}
	_, ok = dictionary.IndexType.(*codeType)
	return ok
}

func plainType(typ arrow.DataType) arrow.DataType {
	if isCoded(typ) {
		return typ.(*arrow.DictionaryType).ValueType
	}
	if item := piecesOf(typ); item != nil {
		return item.plain
	}
	return typ
}

// standsIn reports whether a type is that of a coded array, or of one from [NewPieces].
func standsIn(typ arrow.DataType) bool { return isCoded(typ) || piecesOf(typ) != nil }

// PlainSchema returns the schema that a record with coded columns stands in for.
func PlainSchema(schema *arrow.Schema) *arrow.Schema {
	return withCoding(schema, func(field int) arrow.DataType { return plainType(schema.Field(field).Type) })
}

// CodedRecord is [array.NewRecordBatch], but schema need not say which of the columns are coded.
func CodedRecord(schema *arrow.Schema, columns []arrow.Array, rows int64) arrow.RecordBatch {
	schema = withCoding(schema, func(field int) arrow.DataType { return columns[field].DataType() })
	return array.NewRecordBatch(schema, columns, rows)
}

// withCoding returns schema with the type that typeOf gives for each field where only one of the two types is coded.
func withCoding(schema *arrow.Schema, typeOf func(field int) arrow.DataType) *arrow.Schema {
	var fields []arrow.Field
	for i := range schema.NumFields() {
		typ := typeOf(i)
		if standsIn(typ) == standsIn(schema.Field(i).Type) {
			continue
		}
		if fields == nil {
			fields = schema.Fields()
		}
		fields[i].Type = typ
	}
	if fields == nil {
		return schema
	}
	metadata := schema.Metadata()
	return arrow.NewSchema(fields, &metadata)
}

// Decode replaces each array that is coded by its plain values, and releases it.
func Decode(mem memory.Allocator, arrays []arrow.ArrayData) error {
	for i, data := range arrays {
		if standsIn(data.DataType()) {
			plain, err := decode(mem, data)
			if err != nil {
				return err
			}
			data.Release()
			arrays[i] = plain
		}
	}
	return nil
}

func decode(mem memory.Allocator, data arrow.ArrayData) (arrow.ArrayData, error) {
	return Decoding([]arrow.ArrayData{data}).Spans(mem, []Span{{Hi: data.Len()}})
}

// CodeStragglers replaces a column's few plain rows by codes, so that its other parts need not be decoded. Short reads
// give such rows. It releases each array that it replaces.
func CodeStragglers(mem memory.Allocator, parts []arrow.ArrayData) error {
	const maxShare = 16
	plain := slices.DeleteFunc(slices.Clone(parts), IsCoded)
	isLong := func(part arrow.ArrayData) bool { return part.Len() >= codes.MaxValues }
	if countRows(plain)*maxShare > countRows(parts) || slices.ContainsFunc(plain, isLong) {
		return nil
	}
	for i, part := range parts {
		if IsCoded(part) {
			continue
		}
		coded, err := encode(mem, part)
		if err != nil {
			return err
		}
		part.Release()
		parts[i] = coded
	}
	return nil
}

// encode returns a coded array whose dictionary has a value for each row that is not null.
func encode(mem memory.Allocator, data arrow.ArrayData) (arrow.ArrayData, error) {
	buffer := pool.Buffer(mem, 2*data.Len())
	defer buffer.Release()
	values := []Row{{Part: 1}} // the null
	for row, rowCodes := 0, pool.Cast[uint16](buffer.Bytes()); row < data.Len(); row++ {
		rowCodes[row] = 0
		if !hasNulls(data) || bitutil.BitIsSet(bytesOf(data, 0), data.Offset()+row) {
			rowCodes[row] = uint16(len(values))
			values = append(values, Row{Index: uint32(row)})
		}
	}
	null := array.MakeArrayOfNull(memory.DefaultAllocator, data.DataType(), 1)
	defer null.Release()
	dictionary, err := Rows(mem, []arrow.ArrayData{data, null.Data()}, values)
	if err != nil {
		return nil, err
	}
	defer dictionary.Release()
	return NewCoded(buffer, dictionary), nil
}

// wastesDictionary reports whether an array is coded, and would be smaller as plain values.
func wastesDictionary(data arrow.ArrayData) bool {
	if !IsCoded(data) || Size(data.Dictionary()) <= Size(data) {
		return false
	}
	return CopySize(data, 0, data.Len()) < CodedSize(data)
}

// DecodingRows is [NewColumn] for parts of which any may be coded, each with its own dictionary. Its gathers give plain
// values, and only [Column.Rows] may be used.
func DecodingRows(parts []arrow.ArrayData) *Column {
	if i := slices.IndexFunc(parts, isPieces); i >= 0 {
		return numbering(parts, piecesOf(parts[i].DataType()))
	}
	if !slices.ContainsFunc(parts, IsCoded) {
		return NewColumn(parts)
	}
	values := slices.Clone(parts)
	partCodes := make([][]uint16, len(parts))
	for i, part := range parts {
		if IsCoded(part) {
			values[i] = part.Dictionary()
			partCodes[i] = valuesOf[uint16](parts[i:i+1], 1, 1)[0]
		}
	}
	lookUp := NewColumn(values)
	decode := func(out *output, p picks) error {
		rows := pool.Cast[Row](out.scratchBytes(p.n * pool.SizeOf[Row]()))
		for i, row := range p.rows {
			if codes := partCodes[row.Part]; codes != nil {
				row.Index = uint32(codes[row.Index])
			}
			rows[i] = row
		}
		p.rows = rows
		lookUp.gatherValidity(out, p)
		return lookUp.values(out, p)
	}
	return &Column{typ: lookUp.typ, values: decode}
}

// Decoding is [NewColumn] for parts that may be coded, all with one dictionary. Its gathers give plain values. If the
// parts are coded, only [Column.Spans] may be used.
func Decoding(parts []arrow.ArrayData) *Column {
	if isPieces(parts[0]) {
		return DecodingRows(parts)
	}
	if !IsCoded(parts[0]) {
		return NewColumn(parts)
	}
	dictionary := parts[0].Dictionary()
	lookUp := shortStrings(dictionary)
	if lookUp == nil {
		lookUp = kernelFor(dictionary.DataType(), []arrow.ArrayData{dictionary})
	}
	partCodes := valuesOf[uint16](parts, 1, 1)
	decode := func(out *output, p picks) error {
		first := p.spans[0]
		picked := partCodes[first.Part][first.Lo:first.Hi]
		if len(p.spans) > 1 {
			picked = pool.Cast[uint16](out.scratchBytes(2 * p.n))[:0]
			for _, s := range p.spans {
				picked = append(picked, partCodes[s.Part][s.Lo:s.Hi]...)
			}
		}
		addValidity(out, picked)
		return lookUp(out, picks{codes: picked, n: p.n})
	}
	return &Column{typ: dictionary.DataType(), values: decode}
}

// addValidity gives out a bitmap if any of the picked codes is null.
func addValidity[C codes.Code](out *output, picked []C) {
	bits := out.scratchBytes((len(picked) + 7) / 8)
	out.nulls = len(picked) - codes.Validity(bits, picked)
	if out.nulls > 0 {
		copy(out.validity(len(picked)), bits)
	}
}

// shortStrings returns a kernel that looks up codes in one loop, or nil unless the dictionary is of short strings.
func shortStrings(dictionary arrow.ArrayData) kernel {
	if id := dictionary.DataType().ID(); id != arrow.STRING && id != arrow.BINARY {
		return nil
	}
	offsets := valuesOf[int32]([]arrow.ArrayData{dictionary}, 1, 1)[0]
	extents := make([]codes.Extent, dictionary.Len())
	longest := 0
	for i := range extents {
		extents[i] = codes.Extent{Offset: uint32(offsets[i]), Length: uint32(offsets[i+1] - offsets[i])}
		longest = max(longest, int(extents[i].Length))
		if longest > codes.ShortString {
			return nil
		}
	}
	text := slices.Concat(bytesOf(dictionary, 2), make([]byte, codes.ShortString))
	return func(out *output, p picks) error {
		if p.n*longest > math.MaxInt32 {
			return errOverflow
		}
		offsets := offsetBuffer[int32](out, p.n+1)
		offsets[0] = 0
		dst := pool.Dirty(out.mem, p.n*longest+codes.ShortString)
		used := codes.AppendShort(offsets[1:], dst[:0], text, extents, p.codes)
		out.buffers = append(out.buffers, pool.Wrap(out.mem, dst, used))
		return nil
	}
}
