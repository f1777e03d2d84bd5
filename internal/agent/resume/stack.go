package resume

// growStack gives the calling goroutine the stack that a run needs, in one step. Left alone, Go doubles a stack several
// times from deep inside ADK, and moves every frame each time. That is a tenth of a short run's CPU.
//
//go:noinline
func growStack() {
	var room [48 << 10]byte
	keep(room[:])
}

// keep stops the compiler from removing the array.
//
//go:noinline
func keep([]byte) {}
