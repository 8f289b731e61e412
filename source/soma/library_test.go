package soma

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// Ignoring such an endpoint would send the user's requests to AWS.
func TestAnEndpointMustBeAURL(t *testing.T) {
	for _, endpoint := range []string{"localhost:9000", "127.0.0.1:9000", "ftp://127.0.0.1", "http://"} {
		_, err := settings("s3://bucket/cells", Options{Endpoint: endpoint})
		assert.ErrorContains(t, err, "must be a URL", endpoint)
		_, err = settings("cells", Options{Endpoint: endpoint})
		assert.NoError(t, err)
	}
}
