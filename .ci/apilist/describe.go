package main

import (
	"fmt"
	"go/types"
	"slices"
	"strings"
)

const library = "github.com/shopcache/shopcache"

// listing collects the lines of one module.
type listing struct {
	lines []string
	// names holds what each hidden type is called: by its public alias, if it has one.
	names map[*types.TypeName]string
}

func describe(packages []*types.Package) []string {
	var objects []types.Object
	for _, pkg := range packages {
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				objects = append(objects, object)
			}
		}
	}
	l := &listing{names: map[*types.TypeName]string{}}
	for _, object := range objects {
		l.noteAlias(object)
	}
	for _, object := range objects {
		l.addObject(object)
	}
	slices.Sort(l.lines)
	return slices.Compact(l.lines)
}

// qualified is an object's name, after its package's path within the library.
func qualified(object types.Object) string {
	switch {
	case object.Pkg() == nil:
		return object.Name()
	case object.Pkg().Path() == library:
		return "shopcache." + object.Name()
	}
	return strings.TrimPrefix(object.Pkg().Path(), library+"/") + "." + object.Name()
}

// hidden reports whether a program cannot write the type's own name.
func hidden(name *types.TypeName) bool {
	return name.Pkg() != nil && (!name.Exported() || isInternal(name.Pkg().Path()))
}

func (l *listing) add(name, format string, args ...any) {
	l.lines = append(l.lines, name+" "+fmt.Sprintf(format, args...))
}

func (l *listing) noteAlias(object types.Object) {
	if _, isType := object.(*types.TypeName); !isType {
		return
	}
	target, ok := types.Unalias(object.Type()).(*types.Named)
	if ok && hidden(target.Obj()) && l.names[target.Obj()] == "" {
		l.names[target.Obj()] = qualified(object)
	}
}

func (l *listing) addObject(object types.Object) {
	name := qualified(object)
	switch object := object.(type) {
	case *types.Const:
		l.add(name, "const %s = %s", l.spell(object.Type()), object.Val().ExactString())
	case *types.Var:
		l.add(name, "var %s", l.spell(object.Type()))
	case *types.Func:
		l.add(name, "func%s%s", l.typeParams(object.Signature().TypeParams()), l.signature(object.Signature()))
	case *types.TypeName:
		l.addType(name, object.Type())
	}
}

func (l *listing) addType(name string, declared types.Type) {
	params := ""
	if generic, ok := declared.(interface{ TypeParams() *types.TypeParamList }); ok {
		params = l.typeParams(generic.TypeParams())
	}
	t := types.Unalias(declared)
	named, isNamed := t.(*types.Named)
	_, isStruct := t.Underlying().(*types.Struct)
	switch {
	case !isNamed || l.name(named.Obj()) != name:
		l.add(name, "type%s = %s", params, l.spell(t))
	case isStruct:
		l.add(name, "type%s struct", params)
	default: // An interface has its methods on this line too, since one more breaks those who implement it.
		l.add(name, "type%s %s", params, l.spell(t.Underlying()))
	}
	if isStruct && types.Comparable(t) {
		l.add(name, "is comparable")
	}
	l.addFields(name, t, t, map[types.Type]bool{})
	l.addMethods(name, t)
}

// addFields lists the fields that outer gets from part, which is itself or is embedded in it.
func (l *listing) addFields(name string, outer, part types.Type, seen map[types.Type]bool) {
	if pointer, ok := types.Unalias(part).(*types.Pointer); ok {
		part = pointer.Elem()
	}
	fields, ok := part.Underlying().(*types.Struct)
	if !ok || seen[part] {
		return
	}
	seen[part] = true
	for i := range fields.NumFields() {
		field := fields.Field(i)
		if found, _, _ := types.LookupFieldOrMethod(outer, true, nil, field.Name()); found == field && field.Exported() {
			kind := "field"
			if part != outer {
				kind = "promoted field" // which a struct literal cannot set
			}
			l.add(name+"."+field.Name(), "%s %s", kind, strings.TrimSpace(l.spell(field.Type())+" "+fields.Tag(i)))
		}
		if field.Embedded() {
			l.addFields(name, outer, field.Type(), seen)
		}
	}
}

func (l *listing) addMethods(name string, t types.Type) {
	onValue := types.NewMethodSet(t)
	for _, set := range []*types.MethodSet{onValue, types.NewMethodSet(types.NewPointer(t))} {
		for method := range set.Methods() {
			if !method.Obj().Exported() {
				continue
			}
			kind := "method"
			if onValue.Lookup(nil, method.Obj().Name()) == nil {
				kind = "pointer method"
			}
			l.add(name+"."+method.Obj().Name(), "%s%s", kind, l.signature(method.Type().(*types.Signature)))
		}
	}
}

// name also lists a hidden type that has no alias, when the API first mentions it:
// a program can still use its fields and methods.
func (l *listing) name(object *types.TypeName) string {
	if !hidden(object) {
		return qualified(object)
	}
	if l.names[object] == "" {
		l.names[object] = qualified(object)
		l.addType(qualified(object), object.Type())
	}
	return l.names[object]
}
