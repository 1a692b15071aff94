package cache

import (
	"github.com/shopcache/shopcache/cache/internal/shape"
)

// custody makes the copies that keep the Loader's memory apart from the application's.
// A value is copied when it comes in and each time that it goes out. A key is detached
// before it is kept, since a web framework may hand out strings over a buffer that it reuses.
type custody[K comparable, V any] struct {
	detachKey func(K) K // nil if K holds no string
	copyIn    func(V) V // copies strings too
	copyOut   func(V) V // nil if values are shared, or hold no reference
	// keysCanChange says that K holds a pointer, so that an equal key may be spelled differently later.
	keysCanChange bool
}

func newCustody[K comparable, V any](clone func(V) V, shared bool) custody[K, V] {
	c := custody[K, V]{detachKey: shape.Detacher[K](), copyIn: clone, copyOut: clone, keysCanChange: shape.Copier[K]() != nil}
	if clone == nil && !shared {
		c.copyIn, c.copyOut = shape.Keeper[V](), shape.Copier[V]()
	}
	return c
}

func (c *custody[K, V]) key(key K) K    { return apply(c.detachKey, key) }
func (c *custody[K, V]) take(value V) V { return apply(c.copyIn, value) }
func (c *custody[K, V]) give(value V) V { return apply(c.copyOut, value) }

func apply[T any](copier func(T) T, original T) T {
	if copier == nil {
		return original
	}
	return copier(original)
}
