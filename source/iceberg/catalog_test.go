package iceberg_test

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/source/iceberg"
)

// restCatalog serves one table, a.b.events, in the warehouse "prod", to the token "hunter2".
func restCatalog(t *testing.T, network *s3test.Network, table func() object) string {
	reply := func(w http.ResponseWriter, status int, body object) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body)
	}
	return network.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		failure := object{"error": object{"message": "got " + r.Header.Get("Authorization"), "type": "Error", "code": 400}}
		switch path := r.URL.EscapedPath(); {
		case path == "/api/v1/oauth/tokens" && r.FormValue("client_secret") == "swordfish":
			reply(w, http.StatusOK, object{"access_token": "hunter2", "token_type": "bearer"})
		case r.Header.Get("Authorization") != "Bearer hunter2":
			reply(w, http.StatusUnauthorized, failure)
		case path == "/api/v1/config" && r.FormValue("warehouse") == "prod":
			reply(w, http.StatusOK, object{"defaults": object{"s3.region": "eu-north-1", "snapshot-loading-mode": "refs"}, "overrides": object{"prefix": "p"}})
		case r.FormValue("snapshots") == "refs":
			t.Error("older snapshots were not asked for")
		case path == "/api/v1/config":
			reply(w, http.StatusBadRequest, failure)
		case path == "/api/v1/p/namespaces/a%1Fb/tables/events":
			reply(w, http.StatusOK, table())
		default:
			reply(w, http.StatusNotFound, failure)
		}
	}))
}

func TestRESTCatalog(t *testing.T) {
	l := newLake(t, idField)
	l.location = "s3://data/" + filepath.Base(l.dir)
	l.add(1, 2)
	var issued, newest atomic.Int64
	storage := new(s3test.Network).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var session int64
		_, _ = fmt.Sscan(r.Header.Get("X-Amz-Security-Token"), &session)
		if auth := r.Header.Get("Authorization"); !strings.Contains(auth, "=vended/") || !strings.Contains(auth, "/eu-north-1/") {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
			return
		}
		newest.Store(session)
		s3test.Folder(filepath.Dir(l.dir)).ServeHTTP(w, r)
	}))
	s3test.Isolate(t, storage+"/not-this-endpoint")
	t.Setenv("MILLRACE_ICEBERG_TOKEN", "")
	t.Setenv("MILLRACE_ICEBERG_CREDENTIAL", "")
	network := &s3test.Network{Rate: 0.25, Faults: []s3test.Fault{s3test.Unavailable, s3test.Reset}}
	server := restCatalog(t, network, func() object {
		// The first keys are about to expire.
		session := issued.Add(1)
		expiry := time.Now().Add(time.Duration(session-1)*time.Hour + time.Second).UnixMilli()
		return object{
			"metadata-location": l.location + "/metadata/v2.metadata.json", "metadata": json.RawMessage(l.metadata()),
			"config": object{"s3.endpoint": storage},
			"storage-credentials": []object{
				{"prefix": "s3://data/another-table", "config": object{"s3.access-key-id": "other"}},
				{"prefix": l.location, "config": object{
					"s3.access-key-id": "vended", "s3.secret-access-key": "secret", "s3.session-token": fmt.Sprint(session),
					"s3.session-token-expires-at-ms": fmt.Sprint(expiry),
				}},
			},
		}
	})
	location := "iceberg+" + server + "/api/a.b.events?warehouse=prod"

	assert.Equal(t, []int{1, 2}, idsOf(t, open(t, location, iceberg.Options{Token: "hunter2"})))
	assert.EqualValues(t, 2, newest.Load(), "the keys were renewed once")
	assert.Equal(t, []int{1, 2}, idsOf(t, open(t, location, iceberg.Options{Credential: "me:swordfish"})))

	_, err := iceberg.Open(t.Context(), location, iceberg.Options{})
	assert.ErrorContains(t, err, "401 Unauthorized; set a valid MILLRACE_ICEBERG_TOKEN")
	t.Setenv("MILLRACE_ICEBERG_TOKEN", "hunter2\n")
	assert.Equal(t, []int{1, 2}, idsOf(t, open(t, location, iceberg.Options{})))

	elsewhere := new(s3test.Network).Serve(t, http.RedirectHandler(server+"/api/v1/config?warehouse=prod", http.StatusFound))
	for location, want := range map[string]string{
		server + "/api/a.b.other?warehouse=prod": `no table "a.b.other"`,
		server + "/api/a.b.events":               "got Bearer ***",
		server + "/a.b.events":                   "no REST catalog or warehouse at this address",
		server + "/api/events":                   "/NAMESPACE.TABLE",
		server + "/api/a.b?token=hunter2":        "secrets do not go in the URL",
		server + "/api/a.b?wharehouse=prod":      `unknown setting "wharehouse"`,
		elsewhere + "/a.b":                       "redirected to " + server,
		"thrift://u:hunter2@127.0.0.1/a.b":       "thrift catalogs are not supported",
	} {
		_, err := iceberg.Open(t.Context(), "iceberg+"+location, iceberg.Options{})
		if assert.ErrorContains(t, err, want) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
	assert.Positive(t, network.Failed.Load())
}

func TestARESTCatalogsCredentialsAreChosenByPath(t *testing.T) {
	l := newLake(t, idField)
	l.location = "s3://data/" + filepath.Base(l.dir)
	l.add(1, 2)
	storage := new(s3test.Network).Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		key := map[bool]string{true: "=for-metadata/", false: "=for-rows/"}[strings.Contains(r.URL.Path, "/metadata/")]
		if strings.Contains(r.Header.Get("Authorization"), key) {
			s3test.Folder(filepath.Dir(l.dir)).ServeHTTP(w, r)
		} else {
			s3test.Refuse(w, http.StatusForbidden, "AccessDenied")
		}
	}))
	s3test.Isolate(t, storage)
	catalog := func(planning string) string {
		return "iceberg+" + restCatalog(t, new(s3test.Network), func() object {
			return object{
				"metadata-location": l.location + "/metadata/v2.metadata.json", "metadata": json.RawMessage(l.metadata()),
				"config": object{"scan-planning-mode": planning},
				"storage-credentials": []object{
					{"prefix": l.location + "/metadata", "config": object{"s3.access-key-id": "for-metadata", "s3.secret-access-key": "s"}},
					{"prefix": l.location, "config": object{"s3.access-key-id": "for-rows", "s3.secret-access-key": "s"}},
				},
			}
		}) + "/api/a.b.events?warehouse=prod"
	}
	assert.Equal(t, []int{1, 2}, idsOf(t, open(t, catalog("client"), iceberg.Options{Token: "hunter2"})))
	_, err := iceberg.Open(t.Context(), catalog("server"), iceberg.Options{Token: "hunter2"})
	assert.ErrorContains(t, err, "scan-planning-mode is server")
}

func TestSQLCatalog(t *testing.T) {
	l := newLake(t, idField)
	l.location = "file:" + filepath.ToSlash(l.dir)
	l.add(1)
	l.add(2)
	t.Chdir(t.TempDir())
	db, err := sql.Open("sqlite", "my catalog.db")
	require.NoError(t, err)
	defer db.Close()
	_, err = db.Exec(`CREATE TABLE iceberg_tables (catalog_name, table_namespace, table_name, metadata_location);
		INSERT INTO iceberg_tables VALUES ('prod', 'a.b', 'it''s', $1), ('prod', 'a', 'twice', $1), ('dev', 'a', 'twice', $2)`,
		l.location+"/metadata/v2.metadata.json", l.location+"/metadata/v3.metadata.json")
	require.NoError(t, err)
	const catalog = "iceberg+sqlite:///my catalog.db/"
	assert.Equal(t, []int{1}, idsOf(t, open(t, catalog+"a.b.it's", iceberg.Options{})), "the catalog, not the folder, says what is current")
	assert.Equal(t, []int{1, 2}, idsOf(t, open(t, catalog+"a.twice?catalog=dev", iceberg.Options{})))
	for location, want := range map[string]string{
		catalog + "a.twice":                `["dev" "prod"] all have this table`,
		catalog + "a.none":                 `no table "a.none"`,
		"iceberg+sqlite:///missing.db/a.b": "no SQLite catalog at",
	} {
		_, err := iceberg.Open(t.Context(), location, iceberg.Options{})
		assert.ErrorContains(t, err, want)
	}
	assert.NoFileExists(t, "missing.db")
}
