package bloom_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shopcache/shopcache/internal/testkit/redistest"
)

func TestAnotherDatabaseCausesNoDownloadAndNoWarning(t *testing.T) {
	t.Parallel()
	f := newFleet(t, redistest.Start(t, redistest.Single))
	option := f.srv.ClientOption()
	option.SelectDB = 1
	client, err := rueidis.NewClient(option)
	require.NoError(t, err)
	t.Cleanup(client.Close)
	// A first start would take the other database's subscriber for a sign of a wipe.
	earlier := f.on(client)
	require.NoError(t, earlier.Add(t.Context(), "enrols"))
	require.NoError(t, earlier.Close())
	writer, reader, elsewhere := f.built(), f.ready(f.instance()), f.on(client)
	downloads, foreign := reader.Stats().Downloads, numbered("foreign", 100)
	addAll := func() {
		for _, key := range foreign {
			assert.NoError(t, elsewhere.Add(t.Context(), key))
		}
	}

	addAll() // to no filter, to one that is being built, and to one in use
	require.NoError(t, elsewhere.Rebuild(t.Context(), keysAfter(addAll)))
	addAll()
	require.NoError(t, elsewhere.Rebuild(t.Context(), keys()))

	require.NoError(t, writer.Add(t.Context(), "last")) // which is heard after all of those
	f.knows(reader, "last")
	assert.Equal(t, downloads, reader.Stats().Downloads)
	assert.EqualValues(t, 2, reader.Stats().Keys)
	require.NoError(t, reader.Close())
	assert.Zero(t, f.log.count("level="))
}

func TestMessagesThatNameNoGenerationAreFollowed(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a := f.built()
		number := f.do("HINCRBY", f.key("settings"), "adds", "1")
		n, err := number.AsInt64()
		require.NoError(t, err)
		publish := f.client.B().Publish().Channel(f.key("events")).Message(strconv.FormatInt(n, 10) + " 44bc2cf5ad770999").Build()
		require.NoError(t, f.client.Do(t.Context(), publish).Error())
		f.knows(a, "abc") // whose bits only the message has
	})
}

func TestSwitchNamesTheGenerationThatItReplaces(t *testing.T) {
	each(t, func(t *testing.T, f *fleet) {
		a, heard := f.built(), make(chan string, 10)
		old, _, _ := strings.Cut(strings.TrimPrefix(f.text("HGET", f.key("settings"), "header"), "v1 "), ":")
		f.ready(f.on(lossyClient{f.client, func(m string) bool {
			if !strings.HasSuffix(m, " after 0") { // on a Cluster, news of the first build may still be on its way
				heard <- m
			}
			return true
		}}))
		require.NoError(t, a.Rebuild(t.Context(), keys()))
		assert.Equal(t, f.text("HGET", f.key("settings"), "header")+" after "+old, <-heard)
	})
}
