package ipc

import (
	"io"
	"strings"
	"testing"

	"github.com/pierrec/lz4/v4"
	"github.com/stretchr/testify/require"
)

func TestPlainFramesAreThoseThatTheLibraryTakes(t *testing.T) {
	for _, descriptor := range plainDescriptors {
		frame := []byte("\x04\x22\x4d\x18" + descriptor + "\x02\x00\x00\x80hi\x00\x00\x00\x00")
		want, err := io.ReadAll(lz4.NewReader(strings.NewReader(string(frame))))
		require.NoError(t, err)
		got := make([]byte, 2)
		require.True(t, decodePlainFrame(got, frame))
		require.Equal(t, want, got)

		frame[6]++ // the descriptor's checksum
		require.Error(t, lz4Frames.decode(got, frame))
	}
}
