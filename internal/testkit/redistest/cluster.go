package redistest

import (
	"fmt"
	"strconv"
	"strings"
)

const (
	clusterPrimaries = 3
	clusterSlots     = 16384
)

// LaunchCluster is [Launch] for a Cluster with a chosen number of primaries.
func LaunchCluster(primaries int, args ...string) (*Server, error) {
	if primaries < 1 {
		return nil, fmt.Errorf("launch cluster: %d primaries are too few", primaries)
	}
	s := &Server{kind: Cluster}
	if err := s.formCluster(primaries, args); err != nil {
		s.Close()
		return nil, fmt.Errorf("launch cluster: %w", err)
	}
	return s, nil
}

// formCluster starts the primaries, gives each an equal range of slots, and
// introduces each to all before it, which is quicker than waiting for gossip.
func (s *Server) formCluster(primaries int, args []string) error {
	for i := range primaries {
		if err := s.addPrimary(args); err != nil {
			return err
		}
		first, last := i*clusterSlots/primaries, (i+1)*clusterSlots/primaries-1
		steps := [][]string{
			{"CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i + 1)},
			{"CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(last)},
		}
		for _, peer := range s.primaries[:i] {
			steps = append(steps, []string{"CLUSTER", "MEET", host, peer.port, peer.busPort})
		}
		for _, step := range steps {
			if _, err := s.primaries[i].command(step...); err != nil {
				return err
			}
		}
	}
	for _, n := range s.primaries {
		if err := awaitCluster(n); err != nil {
			return err
		}
	}
	return nil
}

// awaitCluster waits until n knows the owner of every slot and serves its own.
// Redis makes a primary wait two seconds after its start, and has no setting
// for that.
func awaitCluster(n *node) error {
	return poll("join the Cluster", func() (bool, error) {
		reply, err := n.command("CLUSTER", "INFO")
		if err != nil {
			return false, err
		}
		info, err := reply.ToString()
		return strings.Contains(info, "cluster_state:ok") &&
			strings.Contains(info, "cluster_slots_assigned:"+strconv.Itoa(clusterSlots)), err
	})
}
