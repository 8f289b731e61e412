// Package s3test starts object stores on loopback for tests, and makes them slow and unreliable.
package s3test

import (
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A Fault is a way for a request to fail.
type Fault int

// The faults.
const (
	Unavailable Fault = iota // status 503
	Reset                    // the connection is reset before any answer
	Short                    // the connection is closed halfway through the body
	Stall                    // the server falls silent halfway through the body
)

// A Network delays requests and breaks some of them. It must not be changed once it serves.
type Network struct {
	Latency time.Duration
	// Rate is the share of requests that meet one of Faults.
	Rate   float64
	Faults []Fault

	// Requests, Failed and Connections count what it has seen, and Sent the bytes of whole bodies.
	Requests, Failed, Connections, Sent atomic.Int64

	mu  sync.Mutex
	pcg rand.PCG
}

// Wrap returns handler as it is seen through the network.
func (n *Network) Wrap(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		n.Requests.Add(1)
		time.Sleep(n.Latency)
		fault, fails := n.draw()
		switch {
		case !fails:
			handler.ServeHTTP(countingWriter{w, &n.Sent}, r)
		case fault == Unavailable:
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
		case fault == Reset:
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_ = conn.(*net.TCPConn).SetLinger(0)
				conn.Close()
			}
		default:
			handler.ServeHTTP(&halfWriter{ResponseWriter: w, request: r, stall: fault == Stall}, r)
		}
	})
}

// Serve serves handler through the network until the test ends, and returns its URL.
func (n *Network) Serve(tb testing.TB, handler http.Handler) string {
	server := httptest.NewUnstartedServer(n.Wrap(handler))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			n.Connections.Add(1)
		}
	}
	server.Start()
	tb.Cleanup(server.Close)
	return server.URL
}

func (n *Network) draw() (fault Fault, fails bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	random := rand.New(&n.pcg)
	if random.Float64() >= n.Rate {
		return 0, false
	}
	n.Failed.Add(1)
	return n.Faults[random.IntN(len(n.Faults))], true
}

type countingWriter struct {
	http.ResponseWriter
	sent *atomic.Int64
}

func (w countingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w countingWriter) Write(p []byte) (int, error) {
	w.sent.Add(int64(len(p)))
	return w.ResponseWriter.Write(p)
}

// A halfWriter passes on half of a body.
type halfWriter struct {
	http.ResponseWriter
	request *http.Request
	stall   bool
	written int
}

func (w *halfWriter) Write(p []byte) (int, error) {
	length, _ := strconv.Atoi(w.Header().Get("Content-Length"))
	if room := length/2 - w.written; len(p) > room {
		_, _ = w.ResponseWriter.Write(p[:room])
		_ = http.NewResponseController(w.ResponseWriter).Flush()
		if w.stall {
			<-w.request.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}
	w.written += len(p)
	return w.ResponseWriter.Write(p)
}
