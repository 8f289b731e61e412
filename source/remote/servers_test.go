package remote_test

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob"
	"github.com/colinmarc/hdfs/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/millrace-io/millrace/internal/s3test"
	"github.com/millrace-io/millrace/internal/testenv"
	"github.com/millrace-io/millrace/source/remote"
	_ "github.com/millrace-io/millrace/source/remote/azure"
	_ "github.com/millrace-io/millrace/source/remote/gcs"
	_ "github.com/millrace-io/millrace/source/remote/hdfs"
)

// start runs a server, with none of the machine's settings, until the test ends.
func start(t *testing.T, env []string, program string, args ...string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program, "is not on PATH")
	}
	var output bytes.Buffer
	command := exec.Command(program, args...)
	command.Dir = t.TempDir()
	command.Stdout = &output
	command.Stderr = &output
	command.Env = append(env, "HOME="+command.Dir, "PATH="+os.Getenv("PATH"), "AWS_EC2_METADATA_DISABLED=true")
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
		if t.Failed() {
			t.Logf("%s said:\n%s", program, output.Bytes()[max(output.Len()-1500, 0):])
		}
	})
}

// once waits until a server does what it is asked.
func once(t *testing.T, ask func() error) {
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.NoError(c, ask()) }, time.Minute, 100*time.Millisecond)
}

// uploader returns a function that puts those files of a folder that have changed since its last call.
func uploader(t *testing.T, dir string, put func(key string, contents []byte) error) func() {
	sent := map[string]string{}
	return func() {
		require.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(key string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			contents, err := os.ReadFile(filepath.Join(dir, key))
			if old, ok := sent[key]; err != nil || ok && old == string(contents) {
				return err
			}
			sent[key] = string(contents)
			return put(key, contents)
		}))
	}
}

func TestGoogleCloudStorage(t *testing.T) {
	dir, port := t.TempDir(), s3test.FreePorts(t, 1)[0]
	start(t, nil, "fake-gcs-server", "-scheme=http", "-host=127.0.0.1", "-port="+port, "-backend=memory", "-log-level=error")
	proxy, transport := s3test.Proxy(t, port)
	post := func(path string, body []byte) error {
		response, err := (&http.Client{Transport: transport}).Post("http://127.0.0.1:"+port+path, "application/json", bytes.NewReader(body))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if text, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
			return errors.New(string(text))
		}
		return nil
	}
	once(t, func() error { return post("/storage/v1/b", []byte(`{"name": "data"}`)) })
	testServer(t, dir, server{
		root: "gs://data/", missing: "gs://other/set", noBucket: `no bucket "other"`,
		upload: uploader(t, dir, func(key string, contents []byte) error {
			return post("/upload/storage/v1/b/data/o?uploadType=media&name="+url.QueryEscape(key), contents)
		}),
		reach: func(t *testing.T, network *s3test.Network) {
			t.Setenv("STORAGE_EMULATOR_HOST", network.Serve(t, proxy))
		},
	})
}

func TestAzure(t *testing.T) {
	dir, port, key := t.TempDir(), s3test.FreePorts(t, 1)[0], base64.StdEncoding.EncodeToString([]byte(s3test.SecretKey))
	start(t, []string{"AZURITE_ACCOUNTS=test:" + key}, "azurite-blob", "--blobHost", "127.0.0.1", "--blobPort", port,
		"--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck", "--silent")
	connection := func(endpoint, key string) string {
		return fmt.Sprintf("AccountName=test;AccountKey=%s;BlobEndpoint=%s/test", key, endpoint)
	}
	proxy, transport := s3test.Proxy(t, port)
	options := new(azblob.ClientOptions)
	options.Transport = &http.Client{Transport: transport}
	options.Retry.MaxRetries = -1
	client, err := azblob.NewClientFromConnectionString(connection("http://127.0.0.1:"+port, key), options)
	require.NoError(t, err)
	once(t, func() error {
		_, err := client.CreateContainer(t.Context(), "data", nil)
		return err
	})
	s := server{
		root: "abfss://data@test.dfs.core.windows.net/", missing: "az://other/set", noBucket: `no container "other"`,
		upload: uploader(t, dir, func(key string, contents []byte) error {
			_, err := client.UploadBuffer(t.Context(), "data", key, contents, nil)
			return err
		}),
		reach: func(t *testing.T, network *s3test.Network) {
			t.Setenv("AZURE_STORAGE_CONNECTION_STRING", connection(network.Serve(t, proxy), key))
		},
	}
	testServer(t, dir, s)

	// Data Lake Storage lists a folder as an empty blob, and Spark gives folders such names.
	_, err = client.UploadBuffer(t.Context(), "data", "train/out.parquet", nil, &azblob.UploadBufferOptions{Metadata: map[string]*string{"hdi_isfolder": new("true")}})
	require.NoError(t, err)
	s.reach(t, new(s3test.Network))
	list, err := newStore(t, remote.Options{}).List(t.Context(), "az://data/train")
	require.NoError(t, err)
	assert.Len(t, list, 2)

	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", connection("http://127.0.0.1:"+port, "hunter22"))
	_, err = newStore(t, remote.Options{}).List(t.Context(), "az://data/train")
	assert.ErrorIs(t, err, fs.ErrPermission)
	assert.NotContains(t, err.Error(), "hunter2")
}

func writeHadoopSettings(t *testing.T, folder string, settings map[string]string) {
	text := "<configuration>"
	for name, value := range settings {
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>", name, value)
	}
	for _, name := range []string{"core-site.xml", "hdfs-site.xml"} { // each is read after the defaults of its own part
		write(t, folder, name, []byte(text+"</configuration>"))
	}
}

// startHDFS runs a name node and a data node, and returns the former's address.
func startHDFS(t *testing.T) string {
	jars := testenv.Need(t, "MILLRACE_HADOOP_JARS", "a folder of Hadoop's jars")
	java := testenv.Need(t, "MILLRACE_JAVA", "the Java for those jars")
	home, address := t.TempDir(), "127.0.0.1:"+s3test.FreePorts(t, 1)[0]
	const anyPort = "127.0.0.1:0"
	writeHadoopSettings(t, home, map[string]string{
		"fs.defaultFS": "hdfs://" + address, "hadoop.tmp.dir": home, "dfs.datanode.hostname": "127.0.0.1", "dfs.ls.limit": "3", "dfs.webhdfs.enabled": "false",
		"dfs.namenode.http-address": anyPort, "dfs.datanode.address": anyPort, "dfs.datanode.ipc.address": anyPort, "dfs.datanode.http.address": anyPort,
	})
	write(t, home, "log4j.properties", []byte("log4j.rootLogger=ERROR,c\nlog4j.appender.c=org.apache.log4j.ConsoleAppender\n"+
		"log4j.appender.c.layout=org.apache.log4j.SimpleLayout\n"))
	for _, application := range []string{"hdfs", "datanode", "static"} {
		require.NoError(t, os.MkdirAll(filepath.Join(home, "webapps", application), 0o755))
	}
	node := func(class string) []string {
		return []string{"-Xmx256m", "-XX:TieredStopAtLevel=1", "-Duser.name=test", "-cp", home + ":" + jars + "/*", "org.apache.hadoop.hdfs.server." + class}
	}
	env := []string{"HADOOP_USER_NAME=test"}
	format := exec.CommandContext(t.Context(), java, append(node("namenode.NameNode"), "-format")...)
	format.Env = env
	output, err := format.CombinedOutput()
	require.NoError(t, err, "%s", output)
	start(t, env, java, node("namenode.NameNode")...)
	start(t, env, java, node("datanode.DataNode")...)
	return address
}

func TestHDFS(t *testing.T) {
	dir, address := t.TempDir(), startHDFS(t)
	var client *hdfs.Client
	once(t, func() (err error) {
		if client == nil {
			if client, err = hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{address}, User: "test"}); err != nil {
				return err
			}
		}
		if room, err := client.StatFs(); err != nil || room.Capacity == 0 {
			return fmt.Errorf("there is no data node yet: %w", err)
		}
		return nil
	})
	defer client.Close()
	put := func(key string, contents []byte) error {
		name := "/data/" + key
		if err := errors.Join(client.MkdirAll(path.Dir(name), 0o755), client.RemoveAll(name)); err != nil {
			return err
		}
		file, err := client.CreateFile(name, 1, 1<<20, 0o644) // in many blocks
		if err != nil {
			return err
		}
		if len(contents) > 0 { // or it would start a block that never ends
			_, err = file.Write(contents)
		}
		once(t, file.Close)
		return err
	}
	testServer(t, dir, server{root: "hdfs://lake/data/", upload: uploader(t, dir, put), reach: func(t *testing.T, network *s3test.Network) {
		settings := t.TempDir()
		writeHadoopSettings(t, settings, map[string]string{
			"fs.defaultFS": "hdfs://lake", "dfs.nameservices": "lake", "dfs.ha.namenodes.lake": "dead, live",
			"dfs.namenode.rpc-address.lake.dead": "127.0.0.1:" + s3test.FreePorts(t, 1)[0],
			"dfs.namenode.rpc-address.lake.live": network.Relay(t, address),
		})
		t.Setenv("HADOOP_CONF_DIR", settings)
		t.Setenv("HADOOP_USER_NAME", "test")
	}})

	settings := t.TempDir()
	writeHadoopSettings(t, settings, map[string]string{"fs.defaultFS": "hdfs://" + address})
	t.Setenv("HADOOP_CONF_DIR", settings)
	t.Setenv("HADOOP_USER_NAME", "stranger")
	checkReads(t, newStore(t, remote.Options{}), "hdfs:///data/set/a.parquet", []byte("set/a.parquet"))
	require.NoError(t, client.Chmod("/data/set", 0o700))
	_, err := newStore(t, remote.Options{}).List(t.Context(), "hdfs://"+address+"/data/set")
	assert.ErrorIs(t, err, fs.ErrPermission)

	writeHadoopSettings(t, settings, map[string]string{"hadoop.security.authentication": "kerberos"})
	t.Setenv("KRB5_CONFIG", os.DevNull)
	t.Setenv("KRB5CCNAME", filepath.Join(settings, "none"))
	_, err = newStore(t, remote.Options{}).List(t.Context(), "hdfs://"+address+"/data")
	assert.ErrorContains(t, err, "run kinit")
}
