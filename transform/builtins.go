package transform

// A Builtin describes a transform that [Parse] knows.
type Builtin struct {
	Name    string
	Usage   string // such as "cast(column..., to)"
	Summary string // one short line
}

// Builtins lists the transforms that [Parse] knows.
func Builtins() []Builtin {
	list := make([]Builtin, len(builtins))
	for i, b := range builtins {
		list[i] = Builtin{Name: b.name(), Usage: b.usage, Summary: b.summary}
	}
	return list
}

var builtins = []builtin{
	{"spin(call=0s, row=0s)", "burn CPU on each batch and each row", func(a *arguments) Transform {
		return Spin(a.duration("call"), a.duration("row"))
	}},
	{"sleep(call=0s, row=0s)", "wait on each batch and each row", func(a *arguments) Transform {
		return Sleep(a.duration("call"), a.duration("row"))
	}},
}
