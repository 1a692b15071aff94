package main

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnUnansweredOrderIsUnseenIfALaterWipeTookItsWrite(t *testing.T) {
	var wipe fault
	require.NoError(t, json.Unmarshal([]byte(`{"Start": 90, "End": 95, "Forgets": true,
		"Slots": [{"First": 0, "Last": 16383}], "Lost": {"Start": 40, "End": 91}}`), &wipe))
	unseen := func(sent span, result string) span {
		return unseenSpan([]fault{wipe}, []op{{span: sent, Kind: stockPlace, Who: "ann", Result: result}})
	}
	assert.Equal(t, span{50, 95}, unseen(span{50, 60}, unknown))
	assert.Zero(t, unseen(span{10, 20}, unknown), "it came before the writes that were lost")
	assert.Zero(t, unseen(span{50, 60}, sold), "it has a witness")
}
