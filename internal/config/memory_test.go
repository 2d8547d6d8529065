package config

import "testing"

func TestMemory(t *testing.T) {
	for text, want := range map[string]Memory{
		"512MiB": defaultMemory, "512Mi": 512 << 20, "1.5 gib": 3 << 29, "2GB": 2e9, "1_000M": 1e9,
		"512": 0, "1KiB": 0, "63MiB": 0, "-1GiB": 0, "99999999999GiB": 0, "": 0,
	} {
		var got Memory
		if err := got.UnmarshalText([]byte(text)); got != want || (err == nil) != (want != 0) {
			t.Errorf("%q gives %d, %v; want %d", text, got, err, want)
		}
	}
	cfg, err := Parse("indexerd.yaml", []byte("sources: {a: {type: evm, url: http://127.0.0.1}, b: {type: evm, url: http://127.0.0.1}}"))
	if err != nil || cfg.Memory != defaultMemory || cfg.Sources[1].CacheBytes() != 32<<20 {
		t.Errorf("the defaults are %+v, %v", cfg, err)
	}
}
