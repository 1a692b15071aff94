package main

import (
	"fmt"
	"go/types"
	"strings"
)

// spell writes a type with its aliases resolved and its parameters unnamed.
func (l *listing) spell(t types.Type) string {
	switch t := types.Unalias(t).(type) {
	case *types.Named:
		var args []string
		for arg := range t.TypeArgs().Types() {
			args = append(args, l.spell(arg))
		}
		return l.name(t.Obj()) + bracket(args)
	case *types.Pointer:
		return "*" + l.spell(t.Elem())
	case *types.Slice:
		return "[]" + l.spell(t.Elem())
	case *types.Array:
		return fmt.Sprintf("[%d]%s", t.Len(), l.spell(t.Elem()))
	case *types.Map:
		return "map[" + l.spell(t.Key()) + "]" + l.spell(t.Elem())
	case *types.Chan:
		return [...]string{types.SendRecv: "chan ", types.SendOnly: "chan<- ", types.RecvOnly: "<-chan "}[t.Dir()] + l.spell(t.Elem())
	case *types.Signature:
		return "func" + l.signature(t)
	case *types.Interface:
		return l.spellInterface(t)
	default:
		return t.String()
	}
}

func (l *listing) spellInterface(t *types.Interface) string {
	switch {
	case t.Empty():
		return "any"
	case !t.IsMethodSet():
		return t.String()
	}
	var methods []string
	sealed := ""
	for method := range t.Methods() {
		if method.Exported() {
			methods = append(methods, method.Name()+l.signature(method.Signature()))
		} else {
			sealed = "sealed "
		}
	}
	return sealed + "interface{" + strings.Join(methods, "; ") + "}"
}

func (l *listing) signature(s *types.Signature) string {
	params, results := l.tuple(s.Params()), l.tuple(s.Results())
	if last := len(params) - 1; s.Variadic() {
		params[last] = "..." + strings.TrimPrefix(params[last], "[]")
	}
	text := "(" + strings.Join(params, ", ") + ")"
	switch len(results) {
	case 0:
		return text
	case 1:
		return text + " " + results[0]
	}
	return text + " (" + strings.Join(results, ", ") + ")"
}

func (l *listing) tuple(variables *types.Tuple) (spelled []string) {
	for variable := range variables.Variables() {
		spelled = append(spelled, l.spell(variable.Type()))
	}
	return spelled
}

func (l *listing) typeParams(list *types.TypeParamList) string {
	var params []string
	for param := range list.TypeParams() {
		params = append(params, param.Obj().Name()+" "+l.spell(param.Constraint()))
	}
	return bracket(params)
}

func bracket(items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "[" + strings.Join(items, ", ") + "]"
}
