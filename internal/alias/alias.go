// Package alias lets a source say that it reads exactly as one that it embeds. A method could not say so: a user's type
// that embeds the source and replaces its Read would inherit the claim.
package alias

// An Alias is embedded in one source, and names another that reads alike.
type Alias struct{ outer, inner any }

// New returns the Alias to embed in outer.
func New(outer, inner any) Alias { return Alias{outer, inner} }

func (a *Alias) alias() *Alias { return a }

// Resolve returns what src is an alias of, or else src.
func Resolve(src any) any {
	if a, ok := src.(interface{ alias() *Alias }); ok && a.alias().outer == src {
		return a.alias().inner
	}
	return src
}
