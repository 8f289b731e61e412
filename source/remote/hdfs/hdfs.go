// Package hdfs lets package remote read hdfs:// locations.
//
//	import _ "github.com/millrace-io/millrace/source/remote/hdfs"
//
// Name services, their failover and Kerberos are as in the files of HADOOP_CONF_DIR or HADOOP_HOME.
package hdfs

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"syscall"

	"github.com/colinmarc/hdfs/v2"

	"github.com/millrace-io/millrace/source/remote/internal/service"
)

func init() { service.Openers["hdfs"] = open }

// A cluster is a bucket whose keys are paths without their first slash.
type cluster struct {
	options hdfs.ClientOptions

	mu     sync.Mutex
	client *hdfs.Client // nil until it is first used
}

func open(_ context.Context, name string, _ *http.Transport) (service.Bucket, error) {
	options, err := optionsFor(name)
	if err == nil && options.KerberosClient != nil {
		options.KerberosClient, err = signIn()
	}
	return &cluster{options: options}, err
}

func (c *cluster) connect() (_ *hdfs.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		c.client, err = hdfs.NewClient(c.options)
	}
	return c.client, err
}

func (c *cluster) Address() string { return fmt.Sprint("hdfs ", c.options.Addresses) }

func (c *cluster) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.client == nil {
		return nil
	}
	return c.client.Close()
}

// versionOf tells a file from one that took its name by its inode, and from its own past by its time.
func versionOf(info fs.FileInfo) service.Version {
	status := info.Sys().(*hdfs.FileStatus)
	return service.Version{Size: info.Size(), Tag: fmt.Sprintf("%x-%x", status.GetFileId(), status.GetModificationTime())}
}

func (c *cluster) Stat(_ context.Context, key string) (service.Version, error) {
	client, err := c.connect()
	if err != nil {
		return service.Version{}, err
	}
	info, err := client.Stat("/" + key)
	if err != nil {
		return service.Version{}, explain(err)
	}
	if info.IsDir() {
		return service.Version{}, service.ErrNoObject
	}
	return versionOf(info), nil
}

// List gives one folder as a page.
func (c *cluster) List(_ context.Context, prefix, _ string) (page service.Page, _ error) {
	client, err := c.connect()
	if err != nil {
		return page, err
	}
	folder := prefix[:strings.LastIndex(prefix, "/")+1]
	entries, err := client.ReadDir("/" + folder)
	err = explain(err)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return page, err
	}
	for _, entry := range entries {
		key := folder + entry.Name()
		if entry.IsDir() {
			page.Folders = append(page.Folders, key+"/")
		} else {
			page.Objects = append(page.Objects, service.Object{Key: key, Version: versionOf(entry)})
		}
	}
	return page, nil
}

// Get opens the file for this request alone, since a reader has one position.
func (c *cluster) Get(ctx context.Context, key string, offset, length int64) (_ io.ReadCloser, version service.Version, err error) {
	client, err := c.connect()
	if err != nil {
		return nil, version, err
	}
	file, err := client.Open("/" + key)
	if err != nil {
		return nil, version, explain(err)
	}
	b := &body{ctx, bufio.NewReader(io.LimitReader(file, length)), file}
	if _, err = file.Seek(offset, io.SeekStart); err == nil {
		_, err = b.reader.Peek(1)
	}
	// The first read has looked the blocks up by the path. So only a version from after it says whose they are.
	version, statErr := c.Stat(ctx, key)
	shrunk := version.Size <= offset
	if statErr != nil || err != nil && !shrunk {
		file.Close()
		return nil, version, cmp.Or(statErr, explain(err))
	}
	return b, version, nil
}

// A body is a range of a file, which ends early if its context does.
type body struct {
	ctx    context.Context
	reader *bufio.Reader
	io.Closer
}

func (b *body) Read(p []byte) (int, error) {
	if err := b.ctx.Err(); err != nil {
		return 0, err
	}
	return b.reader.Read(p)
}

// explain marks the errors that another attempt would repeat.
func explain(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrInvalid), errors.Is(err, syscall.ENOTDIR):
		return service.ErrNoObject
	case errors.Is(err, fs.ErrPermission):
		return service.Refusal{Status: http.StatusForbidden, Reason: "access was denied; check the path's permissions, and HADOOP_USER_NAME or the Kerberos ticket"}
	}
	return err
}
