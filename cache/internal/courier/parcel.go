package courier

import (
	"fmt"
	"slices"

	"github.com/shopcache/shopcache/cache"
	"github.com/shopcache/shopcache/cache/internal/entry"
	"github.com/shopcache/shopcache/cache/internal/ref"
)

// Parcel is what is to be invalidated in one cache. Keys and tags may repeat.
type Parcel struct {
	Address
	Keys, Tags []string
	// All clears the cache. The Filter still gets the Keys.
	All bool
	// Unnamed is All for a sender that has lost track of which rows are new. The bloom.Filter
	// then says "maybe" until its next Rebuild, also in other regions.
	Unnamed bool
}

// Address is a cache, and what it takes to invalidate it.
type Address struct {
	Cache string
	ref.Needs
}

// Pack sorts Refs into one Parcel for each Address. It returns the error of the first bad Ref.
func Pack(refs []cache.Ref) ([]Parcel, error) {
	var parcels []Parcel
	places := map[Address]int{}
	for i, each := range refs {
		name, kind, text, err := ref.Ref(each).Parts()
		if err != nil {
			return nil, fmt.Errorf("%w (index %d of the Refs)", err, i)
		}
		to := Address{name, ref.Ref(each).Needs()}
		place, known := places[to]
		if !known {
			place, places[to] = len(parcels), len(parcels)
			parcels = append(parcels, Parcel{Address: to})
		}
		parcels[place].Put(kind, text)
	}
	return parcels, nil
}

// Put adds what one Ref names, unless its kind is unknown.
func (p *Parcel) Put(kind ref.Kind, text string) (known bool) {
	switch kind {
	case ref.Key:
		p.Keys = append(p.Keys, text)
	case ref.Tag:
		p.Tags = append(p.Tags, text)
	case ref.All:
		p.All = true
	default:
		return false
	}
	return true
}

// Merge adds the contents of a Parcel with the same Address.
func (p *Parcel) Merge(other Parcel) {
	p.Keys, p.Tags = append(p.Keys, other.Keys...), append(p.Tags, other.Tags...)
	p.All, p.Unnamed = p.All || other.All, p.Unnamed || other.Unnamed
}

// ids returns each id once.
func (p Parcel) ids() []string {
	keys := entry.NewKeyspace(p.Cache)
	ids := make([]string, 0, len(p.Keys)+len(p.Tags))
	for _, key := range p.Keys {
		ids = append(ids, keys.ID(key))
	}
	for _, tag := range p.Tags {
		ids = append(ids, keys.Tag(tag))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}
