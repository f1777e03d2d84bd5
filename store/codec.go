package store

import (
	"crypto/rand"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/redis/go-redis/v9"
)

// dictionary holds the JSON that every event and record repeats. It is part of
// format 1: with one byte changed, stored data no longer opens.
//
//go:embed format1.dict
var dictionary []byte

// The window spans two copies of the largest arguments, which a parked call's event holds.
var (
	compressor = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderDictRaw(Format, dictionary), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithEncoderConcurrency(2), zstd.WithWindowSize(2<<20), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	})
	decompressor = sync.OnceValues(func() (*zstd.Decoder, error) {
		return zstd.NewReader(nil, zstd.WithDecoderDictRaw(Format, dictionary), zstd.WithDecoderConcurrency(2))
	})
)

// pack encodes a value as the format's number, in one byte, and compressed JSON.
func pack(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	z, err := compressor()
	if err != nil {
		return nil, err
	}
	return z.EncodeAll(text, append(make([]byte, 0, len(text)/2), Format)), nil
}

// unpack reverses pack, and returns the size of the JSON.
func unpack(packed string, value any) (int, error) {
	switch {
	case packed == "":
		return 0, errors.New("a record in Redis is empty")
	case packed[0] != Format:
		return 0, newerFormat(strconv.Itoa(int(packed[0])))
	}
	z, err := decompressor()
	if err != nil {
		return 0, err
	}
	text, err := z.DecodeAll([]byte(packed[1:]), nil)
	if err == nil {
		err = json.Unmarshal(text, value)
	}
	if err != nil {
		return 0, fmt.Errorf("a record in Redis is damaged: %w", err)
	}
	return len(text), nil
}

// unpackRecord reads the reply to HMGET v b. The version is "" if there is no record.
func unpackRecord(reply *redis.SliceCmd, value any) (version string, err error) {
	if version, _ = reply.Val()[0].(string); version != "" {
		body, _ := reply.Val()[1].(string)
		_, err = unpack(body, value)
	}
	return version, err
}

const tokenLength = 14

// newToken makes a version. A counter would not do: after a failover, one
// number could stand for different states on different servers.
func newToken() string { return rand.Text()[:tokenLength] }
