package s3test

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

// FreePorts returns ports on loopback that nothing listens on.
func FreePorts(tb testing.TB, n int) (ports []string) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(tb, err)
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

// Proxy returns a handler that passes requests on to a port on loopback, and the transport that it uses.
func Proxy(tb testing.TB, port string) (http.Handler, *http.Transport) {
	transport := &http.Transport{MaxIdleConnsPerHost: 256, DisableCompression: true}
	tb.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Transport: transport,
		ErrorLog:  log.New(io.Discard, "", 0),
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetURL(&url.URL{Scheme: "http", Host: "127.0.0.1:" + port})
			r.Out.Host = r.In.Host // which is signed
		},
	}, transport
}

// Relay passes connections of any protocol on to an address until the test ends, and returns its own. A fault cuts a
// connection, but not before its first few answers.
func (n *Network) Relay(tb testing.TB, address string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	var relays sync.WaitGroup
	relays.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			n.Connections.Add(1)
			relays.Go(func() { n.relay(client, address) })
		}
	})
	tb.Cleanup(func() {
		listener.Close()
		relays.Wait()
	})
	return listener.Addr().String()
}

func (n *Network) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	answer := make([]byte, 1<<16)
	for answers := 0; ; answers++ {
		size, err := server.Read(answer)
		n.Requests.Add(1)
		if err != nil {
			return
		}
		if answers > 2 {
			if _, fails := n.draw(); fails {
				return
			}
		}
		_, _ = client.Write(answer[:size])
	}
}
