package main

import (
	"fmt"

	"github.com/millrace-io/millrace/transform"
)

type transformsCmd struct{}

func (transformsCmd) Run(c *console) error {
	for _, builtin := range transform.Builtins() {
		if _, err := fmt.Fprintf(c.out, "%s\n    %s\n", builtin.Usage, builtin.Summary); err != nil {
			return err
		}
	}
	return nil
}
