package export

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"os"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const magic = "PAR1"

var protocol = &thrift.CompactProtocol{}

// footerOf parses the footer of a Parquet file that was just encoded. It may point into encoded.
func footerOf(encoded []byte) (footer format.FileMetaData, err error) {
	end := len(encoded) - len(magic) - 4
	start := end - int(binary.LittleEndian.Uint32(encoded[end:]))
	return footer, thrift.Unmarshal(protocol, bytes.Clone(encoded[start:end]), &footer)
}

// A file joins row groups that were encoded apart, each as a Parquet file of its own. It adds a checksum to each
// page, which Arrow's writer cannot.
type file struct {
	file   *os.File
	out    *bufio.Writer // keeps its first error for Flush
	size   int64
	footer format.FileMetaData
	// The page index of each column chunk, which goes after all row groups.
	columnIndexes, offsetIndexes [][]byte
}

func newFile(f *os.File) *file {
	w := &file{file: f, out: bufio.NewWriterSize(f, 1<<20)}
	_ = w.write([]byte(magic))
	return w
}

func (w *file) write(b []byte) error {
	n, err := w.out.Write(b)
	w.size += int64(n)
	return err
}

// add appends the row groups of an encoded file.
func (w *file) add(encoded []byte) error {
	footer, err := footerOf(encoded)
	if err != nil {
		return err
	}
	leaves := slices.DeleteFunc(slices.Clone(footer.Schema), func(e format.SchemaElement) bool { return !e.Type.Valid })
	for _, group := range footer.RowGroups {
		group.FileOffset, group.Ordinal, group.TotalByteSize = w.size, int16(len(w.footer.RowGroups)), 0
		for i := range group.Columns {
			if err := w.addChunk(encoded, &group.Columns[i]); err != nil {
				return err
			}
			meta := &group.Columns[i].MetaData
			group.TotalByteSize += meta.TotalUncompressedSize
			// A column of the null type has no statistics, which the encoder would write as "no nulls".
			if _, null := leaves[i].LogicalType.Value.(*format.NullType); null {
				meta.Statistics.NullCount = meta.NumValues
			}
		}
		group.TotalCompressedSize = w.size - group.FileOffset
		w.footer.RowGroups = append(w.footer.RowGroups, group)
	}
	footer.RowGroups, footer.NumRows = w.footer.RowGroups, w.footer.NumRows+footer.NumRows
	w.footer = footer
	return nil
}

// addChunk copies a column chunk, and points its metadata at the copy.
func (w *file) addChunk(encoded []byte, chunk *format.ColumnChunk) error {
	var index format.OffsetIndex
	if err := thrift.Unmarshal(protocol, encoded[chunk.OffsetIndexOffset:][:chunk.OffsetIndexLength], &index); err != nil {
		return err
	}
	meta, start := &chunk.MetaData, w.size
	meta.TotalUncompressedSize = 0
	if meta.DictionaryPageOffset != 0 {
		if err := w.addPage(encoded[meta.DictionaryPageOffset:], meta); err != nil {
			return err
		}
		meta.DictionaryPageOffset = start
	}
	meta.DataPageOffset = w.size
	for i := range index.PageLocations {
		page, at := &index.PageLocations[i], w.size
		if err := w.addPage(encoded[page.Offset:], meta); err != nil {
			return err
		}
		page.Offset, page.CompressedPageSize = at, int32(w.size-at)
	}
	meta.TotalCompressedSize, chunk.FileOffset = w.size-start, 0

	offsetIndex, err := thrift.Marshal(protocol, &index)
	w.offsetIndexes = append(w.offsetIndexes, offsetIndex)
	w.columnIndexes = append(w.columnIndexes, bytes.Clone(encoded[chunk.ColumnIndexOffset:][:chunk.ColumnIndexLength]))
	return err
}

// addPage copies the page that encoded starts with.
func (w *file) addPage(encoded []byte, meta *format.ColumnMetaData) error {
	var header format.PageHeader
	reader := protocol.NewReaderFromBytes(encoded)
	if err := thrift.NewDecoder(reader).Decode(&header); err != nil {
		return err
	}
	body := encoded[reader.BytesRead():][:header.CompressedPageSize]
	header.CRC = int32(crc32.ChecksumIEEE(body))
	head, err := thrift.Marshal(protocol, &header)
	meta.TotalUncompressedSize += int64(len(head)) + int64(header.UncompressedPageSize)
	return cmp.Or(err, w.write(head), w.write(body))
}

// finish writes the page index and the footer, syncs the file and closes it.
func (w *file) finish() error {
	place := func(indexes [][]byte, field func(*format.ColumnChunk) (*int64, *int32)) {
		for _, group := range w.footer.RowGroups {
			for i := range group.Columns {
				offset, length := field(&group.Columns[i])
				if *offset, *length = 0, int32(len(indexes[0])); *length > 0 {
					*offset = w.size
				}
				_, indexes = w.write(indexes[0]), indexes[1:]
			}
		}
	}
	place(w.columnIndexes, func(c *format.ColumnChunk) (*int64, *int32) { return &c.ColumnIndexOffset, &c.ColumnIndexLength })
	place(w.offsetIndexes, func(c *format.ColumnChunk) (*int64, *int32) { return &c.OffsetIndexOffset, &c.OffsetIndexLength })
	footer, err := thrift.Marshal(protocol, &w.footer)
	_ = w.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), magic...))
	return errors.Join(cmp.Or(err, w.out.Flush(), w.file.Sync()), w.file.Close())
}
