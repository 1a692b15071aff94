package pipeline

import (
	"context"

	"github.com/shopcache/shopcache/internal/redis/command"
	"github.com/shopcache/shopcache/internal/redis/topology"
)

// Scan hands visit the keys on one primary that match a glob pattern, a page at
// a time. A key that exists throughout is visited at least once.
func (p *Pipeline) Scan(ctx context.Context, primary topology.Primary, pattern string, visit func(keys []string) error) error {
	route := p.KeyOn(primary)
	for cursor := uint64(0); ; {
		page, err := p.Do(ctx, command.ScanStep(route, cursor, pattern)).AsScanEntry()
		if err != nil {
			return err
		}
		if err := visit(page.Elements); err != nil {
			return err
		}
		if cursor = page.Cursor; cursor == 0 {
			return nil
		}
	}
}
