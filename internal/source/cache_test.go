package source

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestCacheForgetsWhatNobodyReads(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, loads := NewCache[int, int](1<<30), map[int]int{}
		read := func(key int) {
			if _, err := cache.Get(t.Context(), key, func() (int, int, error) { loads[key]++; return key, 1000, nil }); err != nil {
				t.Fatal(err)
			}
		}
		const popular = -1
		for block := range 3600 {
			read(block)
			read(popular)
			time.Sleep(time.Second)
		}
		if held, most := len(cache.entries), int(cacheIdle.Seconds())+2; held > most {
			t.Errorf("after an hour at the head it holds %d values, want at most %d", held, most)
		}
		if read(3590); loads[3590] != 1 || loads[popular] != 1 {
			t.Errorf("a recent value was loaded %d times and one in use %d times, want once each", loads[3590], loads[popular])
		}
	})
}
