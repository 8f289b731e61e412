// Package scheme tells URLs from local paths.
package scheme

import (
	"regexp"
	"strings"
)

// Pattern is a regular expression for the start of a URL. A single letter is a Windows drive, not a scheme.
const Pattern = `^[a-zA-Z][a-zA-Z0-9+.-]+://`

var prefix = regexp.MustCompile(Pattern)

// Of returns a location's scheme in lower case, or "" if it has none.
func Of(location string) string {
	return strings.ToLower(strings.TrimSuffix(prefix.FindString(location), "://"))
}

// IsURL reports whether a location is anything but a local path or a file: URL.
func IsURL(location string) bool {
	name := Of(location)
	return name != "" && name != "file"
}

// services includes Hadoop's spellings, which Spark writes into tables' metadata.
var services = map[string]string{
	"s3": "s3", "s3a": "s3", "s3n": "s3",
	"gs": "gcs", "gcs": "gcs",
	"az": "azure", "abfs": "azure", "abfss": "azure", "wasb": "azure", "wasbs": "azure",
	"hdfs": "hdfs",
}

// Service returns the kind of storage that a location is in, or "" for a path, an HTTP URL and an unknown scheme.
func Service(location string) string { return services[Of(location)] }

// IsS3 reports whether a location is in S3.
func IsS3(location string) bool { return Service(location) == "s3" }
