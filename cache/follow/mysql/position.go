package mysql

import "fmt"

// position is a place between two transactions of the log.
type position struct {
	File   string `json:"file"`
	Offset uint32 `json:"offset"`
	// Origin tells apart files of one name, after a reset or on another server.
	Origin origin `json:"origin"`
}

// origin is who began a file of the log, and in which second.
type origin struct {
	Server  uint32 `json:"server"`
	Created uint32 `json:"created"`
}

func (p position) String() string { return fmt.Sprintf("%s:%d", p.File, p.Offset) }
