package store

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/redis/go-redis/v9"

	"github.com/mastbot/mastbot/internal/work"
)

// This file turns Go values into the bytes that Redis holds, and back. A stored value is JSON behind a short header,
// and is compressed if it is large. Encryption, if there is a key, goes around all that and is the work of a sealer.

// A stored value begins with one byte, the number of its format. In format 1 the rest is zstd. From format 2 on, the
// second byte says whether the rest is compressed. So {"a":1} is stored as "\x03p" and then {"a":1}.
// Formats 2 and 3 differ only in the fields of the JSON. This release writes 3, which is the constant Format.
const (
	format1 = 1
	format2 = 2
	format3 = 3

	plain  = 'p'
	inZstd = 'z'
	// Below this size, compressing takes longer than sending the value.
	zstdFrom = 4 << 10
)

// dictionary holds the JSON that every event and record repeats, for zstd to refer to. Never edit that file: with one
// byte changed, the values that were compressed with it may no longer be read correctly.
//
//go:embed common.dict
var dictionary []byte

const dictionaryID = 1

// A parked call's event can hold its arguments twice, at up to 1 MiB each. The window is 2 MiB, so that the second
// copy compresses against the first.
var (
	compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil,
			zstd.WithEncoderDictRaw(dictionaryID, dictionary),
			zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(2),
			zstd.WithWindowSize(2<<20),
			zstd.WithLowerEncoderMem(true),
			zstd.WithEncoderCRC(false),
		)
	})
	decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderDictRaw(dictionaryID, dictionary), zstd.WithDecoderConcurrency(2))
	})
)

// marshal encodes a value as JSON. It refuses a value that is nested too deeply to be decoded again, which
// json.Marshal would accept.
func marshal(value any) ([]byte, error) {
	const deepest = 10_000 // encoding/json's limit
	text, err := json.Marshal(value)
	// Each level takes two brackets, so a shorter text need not be checked.
	if err == nil && len(text) > 2*deepest && !json.Valid(text) {
		return nil, fmt.Errorf("it is nested more than %d levels deep", deepest)
	}
	return text, err
}

// compress turns JSON into a stored value.
func compress(text []byte) ([]byte, error) {
	if len(text) < zstdFrom {
		return append([]byte{Format, plain}, text...), nil
	}
	z, err := compressor()
	if err != nil {
		return nil, err
	}
	header := append(make([]byte, 0, len(text)/2), Format, inZstd)
	return z.EncodeAll(text, header), nil
}

// decompress returns the JSON in a stored value of any format.
func decompress(stored string) ([]byte, error) {
	z, err := decompressor()
	switch {
	case err != nil:
		return nil, err
	case len(stored) < 2:
		return nil, errors.New("it is empty")
	case stored[0] == format1:
		return z.DecodeAll([]byte(stored[1:]), nil)
	case stored[0] > Format:
		return nil, newerFormat(int(stored[0]))
	case stored[1] == plain:
		return []byte(stored[2:]), nil
	}
	return z.DecodeAll([]byte(stored[2:]), nil)
}

// unpack decodes a stored value, and returns the size of its JSON. Its error wraps work.ErrUnreadable.
func unpack(stored string, value any) (jsonSize int, _ error) {
	text, err := unpackKeepingJSON(stored, value)
	return len(text), err
}

// unpackKeepingJSON is unpack, but returns the JSON itself.
func unpackKeepingJSON(stored string, value any) ([]byte, error) {
	text, err := decompress(stored)
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil {
		return nil, fmt.Errorf("%w, as it is damaged or too new: %w", work.ErrUnreadable, err)
	}
	return text, nil
}

// record is the reply to a read of a request, a conversation, a thread's delivery progress or a work.Value. Each is a
// Redis hash with a version, and a body that may be sealed.
type record struct {
	reply  *redis.SliceCmd
	key    string
	sealer sealer
}

// readRecord adds a read to p. The record can be used only after p has been sent without an error.
func (s *Store) readRecord(ctx context.Context, p redis.Pipeliner, key string) record {
	return record{reply: p.HMGet(ctx, key, versionField, bodyField), key: key, sealer: s.sealer}
}

// version is "" if there is no such record.
func (r record) version() string {
	version, _ := r.reply.Val()[0].(string)
	return version
}

// body returns the body with its seal opened. It is "" if there is no such record.
func (r record) body() (string, error) {
	if r.version() == "" {
		return "", nil
	}
	stored, _ := r.reply.Val()[1].(string)
	return r.sealer.open(r.key, stored)
}

// unpack decodes the record into value, and returns the record's format. If there is no such record, it leaves
// value alone and returns 0 with no error.
func (r record) unpack(value any) (format byte, _ error) {
	body, err := r.body()
	if err != nil || r.version() == "" {
		return 0, err
	}
	if _, err := unpack(body, value); err != nil {
		return 0, err
	}
	return body[0], nil
}
