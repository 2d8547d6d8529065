package deliver

import (
	"bytes"
	"fmt"

	"github.com/indexerd/indexerd/internal/store"
)

// A bundle is the messages of one page of a webhook.
type bundle struct {
	letters []letter
	// packed is what the outbox stores: a line for each letter, compressed.
	packed []byte
}

// A letter is the body of a message, and the number of its rows and deleted keys.
type letter struct {
	body    []byte
	records int64
}

// bundleFrom bundles the message that the reader has just given, and the others of its page. Without a message, the bundle is empty.
func (r *reader) bundleFrom(first *Message) bundle {
	if first == nil {
		return bundle{}
	}
	return pack(append([]*Message{first}, r.takeRest()...))
}

// pack spells some messages, and compresses them many times faster than PostgreSQL would.
func pack(messages []*Message) (b bundle) {
	size := 0
	for _, m := range messages {
		size += m.maxSize()
	}
	lines := make([]byte, 0, size)
	for _, m := range messages {
		start := len(lines)
		lines = m.AppendJSON(lines)
		b.letters = append(b.letters, letter{body: lines[start:], records: int64(len(m.Rows) + len(m.Deleted))})
		lines = append(lines, '\n')
	}
	b.packed = store.Compress(lines)
	return b
}

// unpack also takes the one message that format 1 stored, as plain JSON.
func unpack(stored []byte) (letters []letter, err error) {
	const zstdMagic = "\x28\xb5\x2f\xfd"
	lines := stored
	if bytes.HasPrefix(stored, []byte(zstdMagic)) {
		lines, err = store.Decompress(stored)
		if err != nil {
			return nil, fmt.Errorf("decompressing the stored messages: %w", err)
		}
	}
	for line := range bytes.Lines(lines) {
		body := bytes.TrimSuffix(line, []byte("\n"))
		letters = append(letters, letter{body: body, records: countRecords(body)})
	}
	return letters, nil
}
