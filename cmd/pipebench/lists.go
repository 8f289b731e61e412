package main

import (
	"reflect"

	"github.com/alecthomas/kong"

	"github.com/millrace-io/millrace/internal/option"
)

// quotedLists lets every list flag take items in double quotes, as errors print the names that need them.
var quotedLists = kong.TypeMapper(reflect.TypeFor[[]string](), kong.MapperFunc(decodeList))

func decodeList(ctx *kong.DecodeContext, target reflect.Value) error {
	list := target.Addr().Interface().(*[]string)
	if ctx.Value.Flag == nil {
		for _, token := range ctx.Scan.PopWhile(kong.Token.IsValue) {
			*list = append(*list, token.String())
		}
		return nil
	}
	token, err := ctx.Scan.PopValue("list")
	if err != nil {
		return err
	}
	*list = append(*list, option.SplitList(token.String(), ctx.Value.Tag.Sep)...)
	return nil
}
