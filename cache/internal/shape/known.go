package shape

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"
)

var (
	timeType    = reflect.TypeFor[time.Time]()
	errorType   = reflect.TypeFor[error]()
	mutexType   = reflect.TypeFor[sync.Mutex]()
	rwMutexType = reflect.TypeFor[sync.RWMutex]()
	syncMapType = reflect.TypeFor[sync.Map]()
)

// sealedPackages have structs that are immutable, are compared by address, or
// belong to the whole process. A copy of their insides would be wrong.
var sealedPackages = []string{
	"context", "crypto/elliptic", "log", "log/slog", "os", "reflect", "regexp", "time", "unique",
}

// sealed reports whether a copy must leave the insides of t alone.
func sealed(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && (slices.Contains(sealedPackages, t.PkgPath()) || isMessageState(t))
}

// sharedTarget reports whether a pointer to t keeps its identity in a copy.
func sharedTarget(t reflect.Type) bool {
	return t.Size() == 0 || sealed(t) && t != timeType || isResource(t)
}

// isResource recognizes a handle such as sql.DB, which the rows of some ORMs
// carry. It can be closed, shows no fields, and is built for concurrent use, so
// other goroutines would change it under a copy.
func isResource(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || !hasMethod(t, "Close") {
		return false
	}
	concurrent := false
	for _, f := range reflect.VisibleFields(t) {
		if f.IsExported() && !f.Anonymous {
			return false
		}
		concurrent = concurrent || f.Type.Kind() == reflect.Chan || strings.HasPrefix(f.Type.PkgPath(), "sync")
	}
	return concurrent
}

// isMessageState recognizes the first field of a generated protobuf message. It
// points to the description that all messages of the type share.
func isMessageState(t reflect.Type) bool {
	if t.Kind() != reflect.Struct || t.Name() != "MessageState" {
		return false
	}
	_, ok := t.FieldByName("atomicMessageInfo")
	return ok
}

// holdsNoData reports whether a field of parent is padding or protobuf's bookkeeping.
func holdsNoData(parent reflect.Type, f reflect.StructField) bool {
	return f.Name == "_" || isMessageState(f.Type) || f.Name == "sizeCache" && isMessageState(parent.Field(0).Type)
}

func hasMethod(t reflect.Type, name string) bool {
	_, onValue := t.MethodByName(name)
	_, onPointer := reflect.PointerTo(t).MethodByName(name)
	return onValue || onPointer
}
