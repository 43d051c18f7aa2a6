//! The process that a test starts: a real driver, used through its public API alone.

mod application;
mod confine;

use crate::Setup;
use crate::control::Command;
use crate::sockets::{Facts, set_sctp_option};
use application::Application;
use sctp_btl_driver::{Driver, Readiness};
use serde_json::{Value, json};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{process, thread};

/// Serves the commands on standard input, which is a socket, until it closes.
pub fn run(setup: &Setup) {
    confine::apply(setup);
    if setup.epoll {
        serve::<sctp_btl_epoll::Epoll>(setup);
    } else {
        serve::<sctp_btl_poll::Poll>(setup);
    }
}

fn serve<R: Readiness>(setup: &Setup) {
    let control = UnixStream::from(io::stdin().as_fd().try_clone_to_owned().unwrap());
    let reply = |answer: Result<Value, String>| {
        (&control).write_all(format!("{}\n", json!(answer)).as_bytes()).unwrap();
    };
    let (config, name, auth) = (setup.config(), Setup::name(setup.rank), setup.auth());
    let bound = match &setup.addresses[..] {
        [] => Driver::<R>::bind(config, name, auth),
        addresses => Driver::<R>::bind_to(config, name, auth, addresses),
    };
    reply(bound.as_ref().map(|d| json!(d.card().to_string())).map_err(ToString::to_string));
    let Ok(driver) = bound else { return };

    let commands = read_commands(&driver);
    let mut node = Server { driver, application: Application::default(), polling: true };
    loop {
        let command = if node.polling { commands.try_recv().ok() } else { commands.recv().ok() };
        let answer = command.map(|command| node.obey(command));
        let more = node.application.submit(node.driver.transport());
        if let Some(answer) = answer {
            node.driver.flush().expect("flush");
            reply(answer);
        }
        if node.polling {
            node.turn(more.then_some(Duration::ZERO));
        }
    }
}

/// Reads on a thread of its own, so that the driver's wait needs no time-out to hide behind.
fn read_commands<R: Readiness>(driver: &Driver<R>) -> Receiver<Command> {
    let (sender, receiver) = mpsc::channel();
    let waker = driver.waker();
    thread::spawn(move || {
        confine::leave_signals_to_the_driver();
        for line in io::stdin().lines().map_while(Result::ok) {
            sender.send(serde_json::from_str(&line).unwrap()).unwrap();
            waker.wake();
        }
        process::exit(0);
    });
    receiver
}

struct Server<R: Readiness> {
    driver: Driver<R>,
    application: Application,
    polling: bool,
}

impl<R: Readiness> Server<R> {
    fn turn(&mut self, wait: Option<Duration>) {
        self.driver.turn(wait).expect("turn");
        self.application.report.turns += 1;
        while let Some(event) = self.driver.poll_event() {
            self.application.observe(self.driver.transport(), event);
        }
    }

    fn obey(&mut self, command: Command) -> Result<Value, String> {
        let descriptors = self.driver.interests().map(|(fd, _)| fd);
        let sockets = descriptors.filter_map(|fd| Some((fd, Facts::of(fd)?)));
        match command {
            Command::Sockets => return Ok(json!(sockets.map(|s| s.1).collect::<Vec<_>>())),
            Command::SetSctpOption(option, value) => {
                sockets.filter(|s| s.1.sctp).for_each(|s| set_sctp_option(s.0, option, &value));
            }
            Command::Polling(on) => self.polling = on,
            command => {
                drop(sockets);
                let now = self.driver.now();
                let answer = self.application.obey(self.driver.transport(), now, command);
                return answer.map_err(|error| error.to_string());
            }
        }
        Ok(Value::Null)
    }
}
