package conform

import (
	"github.com/apache/arrow-go/v18/arrow"
)

var (
	primitive = arrow.PrimitiveTypes
	signed    = map[int]arrow.DataType{8: primitive.Int8, 16: primitive.Int16, 32: primitive.Int32, 64: primitive.Int64}
	floats    = map[int]arrow.DataType{16: arrow.FixedWidthTypes.Float16, 32: primitive.Float32, 64: primitive.Float64}
)

// unifyFlat returns nil for a conflict.
func unifyFlat(a, b arrow.DataType) arrow.DataType {
	switch {
	case isNumber(a) && isNumber(b):
		return unifyNumbers(a, b)
	case isBytes(a) && isBytes(b):
		return unifyBytes(a, b)
	case arrow.IsDecimal(a.ID()) && arrow.IsDecimal(b.ID()):
		return unifyDecimals(a.(arrow.DecimalType), b.(arrow.DecimalType))
	}
	return unifyTimes(a, b)
}

func bits(t arrow.DataType) int { return t.(arrow.FixedWidthDataType).BitWidth() }

func isNumber(t arrow.DataType) bool { return arrow.IsInteger(t.ID()) || isFloat(t) }

func isFloat(t arrow.DataType) bool {
	return t.ID() == arrow.FLOAT16 || t.ID() == arrow.FLOAT32 || t.ID() == arrow.FLOAT64
}

func unifyNumbers(a, b arrow.DataType) arrow.DataType {
	if isFloat(b) || !isFloat(a) && arrow.IsSignedInteger(b.ID()) {
		a, b = b, a // a is of the more general kind
	}
	switch {
	case isFloat(a) && !isFloat(b):
		return floats[min(64, max(32, bits(a), 2*bits(b)))]
	case arrow.IsSignedInteger(a.ID()) && arrow.IsUnsignedInteger(b.ID()):
		return signed[max(bits(a), 2*bits(b))]
	case bits(a) < bits(b):
		return b
	}
	return a
}

func isBytes(t arrow.DataType) bool {
	_, ok := t.(arrow.BinaryDataType)
	return ok || t.ID() == arrow.FIXED_SIZE_BINARY
}

func isText(t arrow.DataType) bool {
	binary, ok := t.(arrow.BinaryDataType)
	return ok && binary.IsUtf8()
}

func isShort(t arrow.DataType) bool {
	return t.ID() == arrow.STRING || t.ID() == arrow.BINARY || t.ID() == arrow.FIXED_SIZE_BINARY
}

// unifyBytes counts views as large, since they too may hold more than 2 GiB.
func unifyBytes(a, b arrow.DataType) arrow.DataType {
	switch text, short := isText(a) && isText(b), isShort(a) && isShort(b); {
	case text:
		return arrow.BinaryTypes.LargeString
	case short:
		return arrow.BinaryTypes.Binary
	}
	return arrow.BinaryTypes.LargeBinary
}

func unifyDecimals(a, b arrow.DecimalType) arrow.DataType {
	scale := max(a.GetScale(), b.GetScale())
	precision := scale + max(a.GetPrecision()-a.GetScale(), b.GetPrecision()-b.GetScale())
	switch {
	case precision > 76:
		return nil
	case precision > 38 || bits(a) > 128 || bits(b) > 128:
		return &arrow.Decimal256Type{Precision: precision, Scale: scale}
	}
	return &arrow.Decimal128Type{Precision: precision, Scale: scale}
}

// tick returns the nanoseconds in one unit of a temporal type, and a kind that comparable types share.
func tick(t arrow.DataType) (nanoseconds int64, kind arrow.Type) {
	switch t := t.(type) {
	case *arrow.Date32Type:
		return 86400e9, arrow.DATE64
	case *arrow.Date64Type:
		return 1e6, arrow.DATE64
	case *arrow.Time32Type:
		return int64(t.Unit.Multiplier()), arrow.TIME64
	case arrow.TemporalWithUnit:
		return int64(t.TimeUnit().Multiplier()), t.ID()
	}
	return 0, arrow.NULL
}

func unifyTimes(a, b arrow.DataType) arrow.DataType {
	tickA, kind := tick(a)
	tickB, kindB := tick(b)
	if kind != kindB || kind == arrow.NULL {
		return nil
	}
	if tickB < tickA {
		a, b = b, a
	}
	if x, ok := a.(*arrow.TimestampType); ok {
		// Zoned values are instants, whichever zone shows them. Values without a zone are not.
		switch y := b.(*arrow.TimestampType); {
		case (x.TimeZone == "") != (y.TimeZone == ""):
			return nil
		case x.TimeZone != y.TimeZone:
			return &arrow.TimestampType{Unit: x.Unit, TimeZone: "UTC"}
		}
	}
	return a
}
