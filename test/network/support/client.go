// Fetches a URL many times at once, while signals keep interrupting it, and prints how often it got each answer.
package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"syscall"
	"time"
)

func fetch(url string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func main() {
	go func() {
		for range time.Tick(time.Millisecond) {
			threads, _ := os.ReadDir("/proc/self/task")
			for _, thread := range threads {
				var id int
				fmt.Sscan(thread.Name(), &id)
				syscall.Tgkill(os.Getpid(), id, syscall.SIGURG)
			}
		}
	}()
	answers := make(chan string)
	for i := 0; i < 20; i++ {
		go func() { answers <- fetch(os.Args[1]) }()
	}
	counts := map[string]int{}
	for i := 0; i < 20; i++ {
		counts[<-answers]++
	}
	fmt.Println(counts)
}
