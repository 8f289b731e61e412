// Command server serves a folder as the S3 bucket "data" on loopback, for benchmarks. It prints its URL. The path /counts
// gives the requests and the bytes since it was last asked.
package main

import (
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/millrace-io/millrace/internal/s3test"
)

func main() {
	var network s3test.Network
	flag.DurationVar(&network.Latency, "latency", 0, "the delay of each request")
	flag.Parse()
	routes := http.NewServeMux()
	routes.Handle("/", network.Wrap(s3test.Folder(flag.Arg(0))))
	routes.HandleFunc("/counts", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, network.Requests.Swap(0), network.Sent.Swap(0))
	})
	fmt.Println(httptest.NewServer(routes).URL)
	select {}
}
