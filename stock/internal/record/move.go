package record

import "strings"

// The steps of a move, which are also the words of their events.
const (
	KindSent      Kind = "sent"
	KindReceived  Kind = "received"
	KindDelivered Kind = "delivered"
)

// Move is a move as one of its two stores sees it: "<SKU> <units> <ID> <peer>".
type Move struct {
	SKU, ID string // escaped
	Units   int64
	Peer    Peer
}

// Peer is the other store of a move: "<ID>:<escaped name>". Stores on different servers
// can share a name, but not an ID.
type Peer string

// NewPeer names a store.
func NewPeer(id, name string) Peer { return Peer(id + ":" + Escape(name)) }

// ID returns the store's ID.
func (p Peer) ID() string {
	id, _, _ := strings.Cut(string(p), ":")
	return id
}

// Name returns the store's name, as users spell it.
func (p Peer) Name() string {
	_, name, _ := strings.Cut(string(p), ":")
	return Unescape(name)
}

func (m Move) String() string {
	return m.SKU + " " + Digits(m.Units) + " " + m.ID + " " + string(m.Peer)
}

// ParseMove reads a member of Keys.Transit.
func ParseMove(raw string) (Move, error) {
	f := Fields{Rest: raw}
	m := f.move(f.Word())
	return m, f.Check("a move")
}

func (f *Fields) move(sku string) Move {
	return Move{SKU: sku, Units: f.Int(), ID: f.Word(), Peer: Peer(f.Word())}
}

// Field is the move's place in Keys.Moves, on the store that takes the step. Each sender
// has IDs of its own.
func (m Move) Field(step Kind) string {
	if step == KindReceived {
		return "from " + m.Peer.ID() + " " + m.SKU + " " + m.ID
	}
	return "to " + m.SKU + " " + m.ID
}

// After is what that field holds once a step has been taken. The position is that of the
// store's first step, which moved the units.
func (m Move) After(step Kind, position int64) string {
	return string(step) + " " + Digits(position) + " " + m.String()
}

// readMove reads a step's event, and returns what it adds to the available units.
func (e *Entry) readMove(f *Fields) int64 {
	e.Kind, e.Move = Kind(e.Word), f.move(e.Subject)
	e.RequestID = Unescape(e.Move.ID)
	if e.Kind == KindSent {
		return -e.Move.Units
	}
	if e.Kind == KindReceived {
		return e.Move.Units
	}
	return 0
}

// Moves is a hash of every move of the SKUs that the shard owns, for good: see Move.Field.
func (k *Keys) Moves() string { return k.Prefix + "moves" }

// Transit is a sorted set of the moves that were sent and are not known to have arrived.
func (k *Keys) Transit() string { return k.Prefix + "transit" }
