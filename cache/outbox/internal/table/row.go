package table

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/shopcache/shopcache/cache/internal/courier"
	"github.com/shopcache/shopcache/cache/internal/ref"
	"github.com/shopcache/shopcache/internal/settings"
)

// rowRefs bounds the keys or tags of one row.
const rowRefs = 64

// The bits of the column needs.
const (
	needsOwnFilter = 1 << iota
	needsRegions
)

// Row is some invalidations of one cache.
type Row struct {
	ID int64
	// Home is the number of the writer's Redis, or 0.
	Home int64
	courier.Parcel
	// Sent marks a row that has been delivered once, and is kept for InvalidateAgain or for its Home.
	Sent bool
	// Damaged marks a row that could not be read. It stands for all of its cache, and names none if that is unreadable too.
	Damaged bool
}

// Refs counts the row's keys and tags, and a Clear as one.
func (r Row) Refs() int {
	n := len(r.Keys) + len(r.Tags)
	if r.All {
		n++
	}
	return n
}

// Split cuts parcels into rows, which have no ID yet.
func Split(parcels []courier.Parcel) (rows []Row) {
	for _, p := range parcels {
		for len(p.Keys)+len(p.Tags) > 0 || p.All {
			keys := min(len(p.Keys), rowRefs)
			tags := min(len(p.Tags), rowRefs-keys)
			row := Row{Parcel: p}
			row.Keys, row.Tags = slices.Clip(p.Keys[:keys]), slices.Clip(p.Tags[:tags])
			rows = append(rows, row)
			p.Keys, p.Tags, p.All = p.Keys[keys:], p.Tags[tags:], false
		}
	}
	return rows
}

// stored is the columns that hold a Parcel.
type stored struct {
	cache, filter string
	needs, again  int64
	// refs has for each Ref its ref.Kind, the length of its text as a uvarint, and the text.
	refs []byte
}

func encode(p courier.Parcel) stored {
	s := stored{cache: p.Cache, filter: p.Filter, again: (p.Again + time.Millisecond - 1).Milliseconds()}
	if p.OwnFilter {
		s.needs |= needsOwnFilter
	}
	if p.Regions {
		s.needs |= needsRegions
	}
	add := func(kind ref.Kind, texts ...string) {
		for _, text := range texts {
			s.refs = append(s.refs, byte(kind))
			s.refs = binary.AppendUvarint(s.refs, uint64(len(text)))
			s.refs = append(s.refs, text...)
		}
	}
	add(ref.Key, p.Keys...)
	add(ref.Tag, p.Tags...)
	if p.All {
		add(ref.All, "")
	}
	return s
}

// decode errs on the side of invalidating too much.
func (s stored) decode() (row Row) {
	if settings.Name("cache", s.cache) != nil {
		return Row{Damaged: true}
	}
	row.Cache = s.cache
	row.OwnFilter, row.Regions = s.needs&needsOwnFilter != 0, s.needs&needsRegions != 0
	row.Again = time.Duration(min(max(s.again, 0), settings.MaxDuration.Milliseconds())) * time.Millisecond
	if settings.Name("filter", s.filter) == nil {
		row.Filter = s.filter
	}
	if !decodeRefs(s.refs, &row.Parcel) || row.Filter != s.filter {
		row.Damaged, row.Unnamed = true, true
	}
	return row
}

func decodeRefs(refs []byte, into *courier.Parcel) (whole bool) {
	for len(refs) > 0 {
		kind := ref.Kind(refs[0])
		size, width := binary.Uvarint(refs[1:])
		if width <= 0 || size > uint64(len(refs)-1-width) {
			return false
		}
		refs = refs[1+width:]
		if !into.Put(kind, string(refs[:size])) {
			return false
		}
		refs = refs[size:]
	}
	return true
}
