package hdfs

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"
	"github.com/colinmarc/hdfs/v2/hadoopconf"
	kerberos "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
)

const (
	defaultPort = "8020"
	// timeout ends a call to a silent node, which a context cannot.
	timeout = 15 * time.Second
)

// optionsFor returns the settings for the cluster that a location names.
func optionsFor(name string) (options hdfs.ClientOptions, _ error) {
	conf, err := hadoopconf.LoadFromEnvironment()
	if err != nil {
		return options, fmt.Errorf("reading Hadoop's configuration: %w", err)
	}
	options = hdfs.ClientOptionsFromConf(conf)
	if options.Addresses, err = nameNodes(conf, name); err != nil {
		return options, err
	}
	options.NamenodeReadTimeout = timeout
	options.NamenodeWriteTimeout = timeout
	options.DatanodeReadTimeout = cmp.Or(options.DatanodeReadTimeout, timeout)
	options.User = os.Getenv("HADOOP_USER_NAME")
	if options.User == "" && options.KerberosClient == nil {
		current, err := user.Current()
		if err != nil {
			return options, errors.New("this process has no user name for HDFS; set HADOOP_USER_NAME")
		}
		options.User = current.Username
	}
	return options, nil
}

// nameNodes returns the addresses of a name service or a host. No name stands for the default file system.
func nameNodes(conf hadoopconf.HadoopConf, name string) (addresses []string, _ error) {
	if scheme, authority := conf.DefaultFS(); name == "" && scheme == "hdfs" {
		name = authority
	}
	if name == "" || strings.ContainsAny(name, "@*?") {
		return nil, errors.New("no cluster is named; write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR")
	}
	keys := []string{name}
	for id := range strings.SplitSeq(conf["dfs.ha.namenodes."+name], ",") {
		keys = append(keys, name+"."+strings.TrimSpace(id))
	}
	for _, key := range keys {
		if address := conf["dfs.namenode.rpc-address."+key]; address != "" {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	if _, _, err := net.SplitHostPort(name); err != nil {
		name += ":" + defaultPort
	}
	return []string{name}, nil
}

// signIn returns a client with the tickets that kinit has left.
func signIn() (*kerberos.Client, error) {
	settings, err := config.Load(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	if _, ignored := errors.AsType[config.UnsupportedDirective](err); err != nil && !ignored {
		return nil, fmt.Errorf("the cluster needs Kerberos, whose configuration cannot be read: %w; set KRB5_CONFIG", err)
	}
	path := cmp.Or(strings.TrimPrefix(os.Getenv("KRB5CCNAME"), "FILE:"), fmt.Sprint("/tmp/krb5cc_", os.Getuid()))
	tickets, err := credentials.LoadCCache(path)
	var client *kerberos.Client
	if err == nil {
		client, err = kerberos.NewFromCCache(tickets, settings)
	}
	if err != nil {
		return nil, fmt.Errorf("the cluster needs Kerberos, and there is no ticket: %w; run kinit with KRB5CCNAME set to a file", err)
	}
	return client, nil
}
