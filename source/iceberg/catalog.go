package iceberg

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lib/pq"
	_ "modernc.org/sqlite" // the driver
)

// catalogPrefix starts a catalog's URL, whose last element is a table's name.
const catalogPrefix = "iceberg+"

// fromCatalog reads the current metadata of a table in a catalog, and sets the store for its files.
func (m *metadata) fromCatalog(ctx context.Context, address string, opts Options) ([]byte, error) {
	u, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("not a valid URL; write special characters as %XX")
	}
	catalog, last := path.Split(strings.TrimRight(u.Path, "/"))
	name := strings.Split(last, ".")
	if len(name) < 2 || slices.Contains(name, "") {
		return nil, errors.New("the URL must end in the table's name, as /NAMESPACE.TABLE")
	}
	u.Path = strings.TrimSuffix(catalog, "/")
	u.RawPath = ""
	u.Scheme, _, _ = strings.Cut(u.Scheme, "+") // SQLAlchemy adds a driver's name
	switch u.Scheme {
	case "http", "https":
		return m.fromREST(ctx, u, name, opts)
	case "sqlite", "postgres", "postgresql":
		location, err := lookUp(ctx, u, name)
		if err != nil {
			return nil, err
		}
		m.store = oneStore(opts.Storage)
		return readAll(ctx, m.store, location)
	}
	return nil, fmt.Errorf("%s catalogs are not supported; use iceberg+https, iceberg+sqlite or iceberg+postgresql, "+
		"or name the table's metadata file", u.Scheme)
}

// lookUp returns a table's metadata location from a SQL catalog, whose one table is the same in Java, Python and Go.
// Unlike iceberg-go's catalog, it needs no right to write and no catalog name, and it links no ORM.
func lookUp(ctx context.Context, u *url.URL, name []string) (string, error) {
	query := u.Query()
	wanted := query.Get("catalog")
	query.Del("catalog")
	u.RawQuery = query.Encode()
	db, err := connect(u)
	if err != nil {
		return "", err
	}
	defer db.Close()
	last := len(name) - 1
	namespace := strings.Join(name[:last], ".")
	rows, err := db.QueryContext(ctx, `SELECT catalog_name, metadata_location FROM iceberg_tables
		WHERE table_namespace = $1 AND table_name = $2 ORDER BY catalog_name`, namespace, name[last])
	if err != nil {
		return "", fmt.Errorf("the SQL catalog cannot be read: %w", err)
	}
	defer rows.Close()
	var catalogs []string
	var location string
	for rows.Next() {
		var catalog, found string
		if err := rows.Scan(&catalog, &found); err != nil {
			return "", fmt.Errorf("the SQL catalog cannot be read: %w", err)
		}
		if wanted == "" || catalog == wanted {
			catalogs = append(catalogs, catalog)
			location = found
		}
	}
	switch {
	case rows.Err() != nil:
		return "", fmt.Errorf("the SQL catalog cannot be read: %w", rows.Err())
	case len(catalogs) == 0:
		return "", noTable(name)
	case len(catalogs) > 1:
		return "", fmt.Errorf("the catalogs %q all have this table; choose one with ?catalog=NAME", catalogs)
	}
	return location, nil
}

func noTable(name []string) error {
	return fmt.Errorf("the catalog has no table %q; check its namespace and name", strings.Join(name, "."))
}

func connect(u *url.URL) (*sql.DB, error) {
	if u.Scheme != "sqlite" {
		connector, err := pq.NewConnector(u.String())
		if err != nil {
			return nil, fmt.Errorf("not a valid PostgreSQL URL: %w", err)
		}
		return sql.OpenDB(connector), nil
	}
	// As in SQLAlchemy, and so in PyIceberg, three slashes start a relative path and four an absolute one.
	file, err := filepath.Abs(strings.TrimPrefix(u.Host+u.Path, "/"))
	if err == nil {
		_, err = os.Stat(file)
	}
	if err != nil {
		return nil, fmt.Errorf("no SQLite catalog at %s; an absolute path starts with four slashes", file)
	}
	dsn := url.URL{Scheme: "file", Path: path.Join("/", filepath.ToSlash(file)), RawQuery: "mode=ro&_pragma=busy_timeout(10000)"}
	return sql.Open("sqlite", dsn.String())
}
