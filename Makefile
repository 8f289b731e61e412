# demo, test and build need only Go.
YARDSTICK ?= $(HOME)/.cache/millrace-yardstick

.PHONY: demo test build build-sql test-sql lint bench

demo:
	go run ./cmd/pipebench demo

# Tests that compare with other programs skip without them; .ci/run installs them all.
test:
	go test -timeout 10m $(TESTFLAGS) ./...

build:
	go build -o bin/pipebench ./cmd/pipebench

# SQL transforms embed DuckDB, which needs a C compiler.
build-sql test-sql: export GOFLAGS += -tags=duckdb_arrow
build-sql: build
test-sql: test

lint:
	golangci-lint run --build-tags duckdb_arrow ./...

# ONLY=parquet runs bench/parquet.py alone. See docs/performance.md for the peers.
bench: build wheel
	$(YARDSTICK)/main/bin/python -B bench/all.py $(ONLY)

-include python/python.mk
