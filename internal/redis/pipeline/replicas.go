package pipeline

import (
	"context"

	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
)

// waitConnections bounds the connections on which one batch waits for replicas.
const waitConnections = 4

// send runs a batch. On a Cluster, commands that wait for replicas go slot by slot.
func (p *Pipeline) send(ctx context.Context, commands []command.Command) []rueidis.RedisResult {
	client, replicas := p.cfg.Client, p.cfg.Replicas
	if replicas == 0 || client.Mode() != rueidis.ClientModeCluster {
		return command.SendReplicated(ctx, client, replicas, commands...)
	}
	bySlot := map[uint16][]int{}
	for i, c := range commands {
		slot := topology.Slot(c.Keys[0])
		bySlot[slot] = append(bySlot[slot], i)
	}
	results := make([]rueidis.RedisResult, len(commands))
	var slots errgroup.Group
	slots.SetLimit(waitConnections)
	for _, indexes := range bySlot {
		slots.Go(func() error {
			ofSlot := make([]command.Command, len(indexes))
			for i, index := range indexes {
				ofSlot[i] = commands[index]
			}
			for i, result := range command.SendReplicated(ctx, client, replicas, ofSlot...) {
				results[indexes[i]] = result
			}
			return nil
		})
	}
	_ = slots.Wait() // errors are in the results
	return results
}
